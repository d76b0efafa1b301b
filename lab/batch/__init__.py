"""Grids of notebooks, run on this machine or on a Dask cluster.

Workers import only `plan`, `execution` and `cluster`, none of which loads torch.
"""
