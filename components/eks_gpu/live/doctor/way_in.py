"""Connects to the cluster's API, which most runs of `doctor` never need."""

from eks_gpu.live.kube.api import Kubernetes
from eks_gpu.live.session import Aws


def connect(aws: Aws, cluster: str) -> Kubernetes:
    from eks_gpu.live.kube.connection import connect_to_stack  # Kubernetes's client is slow to import

    return connect_to_stack(cluster, aws.region, aws.settings)
