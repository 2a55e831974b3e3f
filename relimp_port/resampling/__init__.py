"""Random draws, resampling plans, intervals, cross-validation and pooling."""
