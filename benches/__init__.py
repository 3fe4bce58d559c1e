"""Benchmarks of the Python package beside its peers. `python -m benches --help` says how."""
