"""A weighted ensemble of boosters, forests and kernel models: the fitted form of AutoEnsemble."""
