"""AutoEnsemble: cross-validates a portfolio of models, and weights them by greedy selection."""
