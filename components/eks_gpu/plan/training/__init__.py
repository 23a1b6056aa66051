"""Queued training: what Kueue and Kubeflow Trainer are told of the pools and the teams."""
