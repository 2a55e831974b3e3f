"""R formulas: parsed and evaluated here, never run as code."""
