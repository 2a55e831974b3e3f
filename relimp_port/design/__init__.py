"""Build models from formulas, tables, fits, matrices and chunks."""
