"""Matplotlib plots of plain arrays. This package does not depend on the estimators."""
