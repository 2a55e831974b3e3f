"""The frozen, typed results of the public functions."""
