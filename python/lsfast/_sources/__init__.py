"""Passes over arrays that stay where they live: in a file, in Dask, or on a GPU."""
