"""Readers for data files, and conversion of in-memory tables."""
