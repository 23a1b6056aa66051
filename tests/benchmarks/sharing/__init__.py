"""Measures what tenants get from one GPU under time-slicing, MPS and MIG. See README.md in this folder."""
