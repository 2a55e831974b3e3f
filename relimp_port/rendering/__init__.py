"""Text, plots and pages, made from plain tables."""
