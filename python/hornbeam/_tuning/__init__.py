"""Model selection: AutoForest, `tune` and `baselines`."""
