"""Numerical loops: arrays in, arrays out."""
