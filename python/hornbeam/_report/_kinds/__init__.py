"""The report on a model that has a `ModelKind`: a survival or causal forest."""
