"""Inspection of a scikit-learn `Pipeline` or a `LogTargetRegressor`, through its inner model."""
