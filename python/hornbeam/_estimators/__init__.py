"""The scikit-learn estimators, and the code that fits them."""
