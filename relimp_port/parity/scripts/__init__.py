"""Record the calls of an R script, replay them in Python, and write them as Python code."""
