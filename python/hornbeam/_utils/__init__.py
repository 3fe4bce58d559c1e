"""Shared utilities: parameters, names, formatting, threads and memory limits."""
