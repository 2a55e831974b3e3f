"""Comparison with R."""
