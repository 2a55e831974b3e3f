"""Timings beside peers, and simulations. Run them with `python run.py bench [names]`."""
