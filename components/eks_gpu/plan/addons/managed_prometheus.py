"""Prometheus's remote write to a workspace of Amazon Managed Service for Prometheus."""

from collections.abc import Iterator

from eks_gpu.core.versions import PROMETHEUS_STACK
from eks_gpu.plan.account import aws_domain
from eks_gpu.plan.addons.addon import Later, Statement, Values
from eks_gpu.plan.addons.reliance import Reliance, own_role
from eks_gpu.plan.encryption import region_of

SERVICE_ACCOUNT = f"{PROMETHEUS_STACK.name}-prometheus"
QUEUE = "managed-prometheus"


def workspace_id(workspace: str) -> str:
    return workspace.rpartition("/")[2]


def write_url(workspace: str) -> str:
    region = region_of(workspace)
    return (
        f"https://aps-workspaces.{region}.{aws_domain(region)}/workspaces/{workspace_id(workspace)}/api/v1/remote_write"
    )


def statements(workspace: str) -> list[Statement]:
    return [{"Effect": "Allow", "Action": "aps:RemoteWrite", "Resource": workspace}]


def values(workspace: str | None) -> Values:
    """Those under the chart's `prometheus`."""
    if workspace is None:
        return {}
    queue = {"name": QUEUE, "url": write_url(workspace), "sigv4": {"region": region_of(workspace)}}
    return {
        "serviceAccount": {"name": SERVICE_ACCOUNT, "annotations": Later.ROLE_ANNOTATIONS},
        "prometheusSpec": {
            # A pod gets its role only as it starts, and the operator would load the new queue into the running one.
            "podMetadata": {"annotations": Later.ROLE_ANNOTATIONS},
            # By this label and `cluster`, the workspace keeps and bills one replica's samples.
            "replicaExternalLabelName": "__replica__",
            # The workspace answers 429 when it throttles, and by default Prometheus then drops the samples.
            "remoteWrite": [queue | {"queueConfig": {"retryOnRateLimit": True}}],
        },
    }


def reliances(workspace: str | None) -> Iterator[Reliance]:
    if workspace:
        yield own_role("prometheus.serviceAccount", without="With no role, Prometheus does not start.")
