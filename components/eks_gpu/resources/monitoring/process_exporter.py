"""The DaemonSet that exports GPU memory per process.

It exports no utilisation, which under MPS the driver charges to the server. That server is a process of its own, in the
GPU Operator's pod, and each client counts once. A process that starts and ends between two scrapes is not seen.
"""

import base64
from collections.abc import Mapping, Sequence
from typing import cast

import pulumi
import pulumi_kubernetes as k8s

from eks_gpu.core.names import GPU_CLIENT_LABEL, POOL_LABEL, digest
from eks_gpu.core.versions import PYTHON_IMAGE
from eks_gpu.observability.process_exporter.metrics import CONTAINER_LINKS, PORT
from eks_gpu.observability.zipapp import build_zipapp
from eks_gpu.resources.component import Component
from eks_gpu.resources.monitoring.pod_monitor import node_pod_monitor

_NAME = "gpu-process-exporter"
_LABELS = {"app.kubernetes.io/name": _NAME}
_FOLDER, _FILE = "/opt/exporter", "exporter.pyz"


class GpuProcessExporter(Component):
    """Needs the PodMonitor CRD, and a namespace that allows hostPID and hostPath. Its pods await the GPU Operator."""

    def __init__(
        self,
        name: str,
        *,
        namespace: pulumi.Input[str],
        tolerations: Sequence[Mapping[str, str]],
        image: str = PYTHON_IMAGE,
        monitor_labels: Mapping[str, str] | None = None,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        super().__init__(name, opts)
        program = base64.b64encode(build_zipapp()).decode()
        program_name = f"{_NAME}-{digest(program)}"  # a new name rolls the pods
        config_map = k8s.core.v1.ConfigMap(
            f"{name}-program",
            metadata={"name": program_name, "namespace": namespace},
            binary_data={_FILE: program},
            immutable=True,
            opts=self.child(),
        )
        k8s.apps.v1.DaemonSet(
            f"{name}-daemon-set",
            # A node that is starting or broken must not hold up a deployment.
            metadata={"name": _NAME, "namespace": namespace, "annotations": {"pulumi.com/skipAwait": "true"}},
            spec={
                "selector": {"match_labels": _LABELS},
                "update_strategy": {"type": "RollingUpdate", "rolling_update": {"max_unavailable": "25%"}},
                "template": {"metadata": {"labels": _LABELS}, "spec": _pod(program_name, tolerations, image)},
            },
            opts=self.child(depends_on=[config_map]),
        )
        node_pod_monitor(
            f"{name}-monitor", exporter=_NAME, namespace=namespace, labels=monitor_labels, opts=self.child()
        )
        self.publish()


def _pod(program_name: str, tolerations: Sequence[Mapping[str, str]], image: str) -> k8s.core.v1.PodSpecArgsDict:
    in_a_pool: k8s.core.v1.NodeSelectorTermArgsDict = {"match_expressions": [{"key": POOL_LABEL, "operator": "Exists"}]}
    return {
        "containers": [_container(image)],
        "host_pid": True,  # NVML and /proc show only the processes of the caller's namespace
        "runtime_class_name": "nvidia",  # as the operator's own pods: with CDI on, it need not be the default runtime
        # By this label the operator stops the pod for a MIG change, and starts it again afterwards.
        "node_selector": {GPU_CLIENT_LABEL: "true"},
        "affinity": {
            "node_affinity": {
                "required_during_scheduling_ignored_during_execution": {"node_selector_terms": [in_a_pool]}
            }
        },
        "tolerations": [cast("k8s.core.v1.TolerationArgsDict", dict(toleration)) for toleration in tolerations],
        "automount_service_account_token": False,
        "enable_service_links": False,
        "volumes": [
            {"name": "program", "config_map": {"name": program_name}},
            # Only links, whose targets are not mounted: the exporter sees the containers' names, not their logs.
            {"name": "container-links", "host_path": {"path": CONTAINER_LINKS, "type": "Directory"}},
        ],
    }


def _container(image: str) -> k8s.core.v1.ContainerArgsDict:
    return {
        "name": _NAME,
        "image": image,
        "command": ["python3", "-I", "-S", f"{_FOLDER}/{_FILE}", "--address", "0.0.0.0"],
        # NVIDIA's runtime adds NVML and every GPU and MIG instance, past the device plugin, so no slot is taken.
        "env": [
            {"name": "NVIDIA_VISIBLE_DEVICES", "value": "all"},
            {"name": "NVIDIA_DRIVER_CAPABILITIES", "value": "utility"},
        ],
        "ports": [{"name": "metrics", "container_port": PORT}],
        "readiness_probe": {"tcp_socket": {"port": "metrics"}},
        "resources": {"requests": {"cpu": "10m", "memory": "64Mi"}, "limits": {"memory": "256Mi"}},
        "volume_mounts": [
            {"name": "program", "mount_path": _FOLDER, "read_only": True},
            {"name": "container-links", "mount_path": CONTAINER_LINKS, "read_only": True},
        ],
        "security_context": {
            "run_as_non_root": True,
            # With hostPID a process can signal and inspect those of its own user, so this is no image's usual id.
            "run_as_user": 59410,
            "run_as_group": 59410,
            "allow_privilege_escalation": False,
            "read_only_root_filesystem": True,
            # From v20260423, the EKS image heeds NVIDIA_VISIBLE_DEVICES only with SYS_ADMIN in the bounding set. The
            # process never holds it, since it is not root and cannot escalate, but seccomp then allows more calls.
            "capabilities": {"drop": ["ALL"], "add": ["SYS_ADMIN"]},
            "seccomp_profile": {"type": "RuntimeDefault"},
        },
    }
