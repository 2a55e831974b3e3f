"""The importance metrics, each written once over a `SubsetScorer`."""
