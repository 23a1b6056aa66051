"""A two-node NCCL all-reduce that proves a pool's EFA works, as plain Kubernetes objects.

It needs no MPI operator: the first pod of an indexed Job runs `mpirun`, with an SSH key made for that run. Like AWS's
own NCCL test in aws-k8s-tester, it adds no IPC_LOCK: the AMI's EFA installer raises the limit on locked memory.
"""

from importlib.resources import files
from typing import Any

from eks_gpu.core import names
from eks_gpu.core.registries import NO_MIRROR, Mirror
from eks_gpu.core.versions import NCCL_TESTS_IMAGE
from eks_gpu.plan.pools.pool import PoolPlan

NODES = 2
DEADLINE_MINUTES = 45
_LARGE_GPU_GIB = 75


def nccl_job_name(pool: str) -> str:
    return f"nccl-{pool}"


def nccl_manifests(pool: PoolPlan, mirror: Mirror = NO_MIRROR) -> list[dict[str, Any]]:
    name = nccl_job_name(pool.name)
    labels = {"app.kubernetes.io/name": "nccl-test", "app.kubernetes.io/instance": name}
    metadata = {"name": name, "namespace": "default", "labels": labels}
    service = {"clusterIP": "None", "selector": labels, "publishNotReadyAddresses": True}
    apart = {"labelSelector": {"matchLabels": labels}, "topologyKey": "kubernetes.io/hostname"}
    pod = {
        "restartPolicy": "Never",
        "subdomain": name,
        "automountServiceAccountToken": False,
        "nodeSelector": pool.scheduling.node_selector,
        "tolerations": pool.scheduling.tolerations,
        "affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [apart]}},
        "containers": [_container(pool, name, mirror)],
        # MPS clients must share the daemon's /dev/shm.
        "volumes": [] if pool.sharing.mode == "mps" else [{"name": "shm", "emptyDir": {"medium": "Memory"}}],
    }
    job = {
        "completionMode": "Indexed",
        "completions": NODES,
        "parallelism": NODES,
        "backoffLimit": 0,
        # Whatever goes wrong, the nodes are let go.
        "activeDeadlineSeconds": DEADLINE_MINUTES * 60,
        "ttlSecondsAfterFinished": 3600,
        "template": {"metadata": {"labels": labels}, "spec": pod},
    }
    return [
        {"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": service},
        {"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": job},
    ]


def _container(pool: PoolPlan, name: str, mirror: Mirror) -> dict[str, Any]:
    slot = pool.sharing.slots[0]
    gpus = slot.per_node if pool.sharing.mode == "whole" else 1
    resources = {
        slot.resource: gpus,
        names.EFA_RESOURCE: pool.efa_per_node,
        names.HUGE_PAGES_RESOURCE: "5120Mi",
        "memory": "32000Mi",
    }
    settings = {
        "JOB": name,
        "GPUS_PER_NODE": str(gpus),
        "LARGEST_MESSAGE": "16G" if slot.memory_gib >= _LARGE_GPU_GIB else "2G",
    }
    return {
        "name": "nccl",
        "image": mirror.image(NCCL_TESTS_IMAGE),
        "command": ["bash", "-c", files(__package__).joinpath("nccl.sh").read_text()],
        "env": [{"name": key, "value": value} for key, value in settings.items()],
        "resources": {"requests": resources, "limits": resources},
        "volumeMounts": [] if pool.sharing.mode == "mps" else [{"name": "shm", "mountPath": "/dev/shm"}],
        "terminationMessagePolicy": "FallbackToLogsOnError",
    }
