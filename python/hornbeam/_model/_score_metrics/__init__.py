"""Metrics that the core cannot compute: ranking metrics, callables and back-transformed errors."""
