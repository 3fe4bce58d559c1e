"""Fitting a forest on a partitioned dataset, for Parquet streaming and Dask."""
