"""The fitted state and its parts. Nothing here imports scikit-learn, which is slow to import."""
