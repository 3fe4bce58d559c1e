"""Helpers shared by the inspection tests."""


def predict_response(model, X):
    """Return class probabilities for a classifier, and predictions for a regressor."""
    return getattr(model, "predict_proba", model.predict)(X)
