"""Model families: how each encodes its response, and scores subsets of its terms."""
