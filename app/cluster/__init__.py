"""Spreading a job's steps over Dask workers. It needs the `cluster` extra."""
