"""Kueue, Kubeflow Trainer, and their objects."""
