"""The central types: terms, rows, moments, one model, and a batch of models."""
