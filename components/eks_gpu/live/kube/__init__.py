"""Reaches a cluster and reads its objects, for `doctor`, `verify` and `bench` alike."""
