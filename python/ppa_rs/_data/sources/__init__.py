"""Rows that are not in this process's memory: on a Dask cluster, or on a device such as a GPU.

An adapter only sums moments and applies a linear map where the rows lie. The core's one fit
decides which moments it needs, so the rules for rank, exactness and accuracy are the usual ones.
"""
