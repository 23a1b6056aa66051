"""The DaemonSet that exports EFA counters, of which node-exporter 1.12 reads none."""

import inspect
from collections.abc import Mapping

import pulumi
import pulumi_kubernetes as k8s

from eks_gpu.core.names import FABRIC_LABEL
from eks_gpu.core.versions import PYTHON_IMAGE
from eks_gpu.observability import efa_exporter
from eks_gpu.resources.component import Component
from eks_gpu.resources.monitoring.pod_monitor import node_pod_monitor
from eks_gpu.spec.pool import Fabric

_NAME = "efa-exporter"
_LABELS = {"app.kubernetes.io/name": _NAME}
_HOST_SYSFS = "/host/sys"


class EfaExporter(Component):
    """Needs the PodMonitor CRD, and a namespace that allows hostPath volumes."""

    def __init__(
        self,
        name: str,
        *,
        namespace: pulumi.Input[str],
        image: str = PYTHON_IMAGE,
        monitor_labels: Mapping[str, str] | None = None,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        super().__init__(name, opts)
        pod: k8s.core.v1.PodSpecArgsDict = {
            "containers": [_container(image)],
            "node_selector": {FABRIC_LABEL: Fabric.EFA.value},
            "tolerations": [{"operator": "Exists"}],
            "automount_service_account_token": False,
            # A pod's own sysfs may show RDMA devices without their counters.
            "volumes": [{"name": "sys", "host_path": {"path": "/sys", "type": "Directory"}}],
        }
        k8s.apps.v1.DaemonSet(
            f"{name}-daemon-set",
            # A node that is starting or broken must not hold up a deployment.
            metadata={"name": _NAME, "namespace": namespace, "annotations": {"pulumi.com/skipAwait": "true"}},
            spec={"selector": {"match_labels": _LABELS}, "template": {"metadata": {"labels": _LABELS}, "spec": pod}},
            opts=self.child(),
        )
        node_pod_monitor(
            f"{name}-monitor", exporter=_NAME, namespace=namespace, labels=monitor_labels, opts=self.child()
        )
        self.publish()


def _container(image: str) -> k8s.core.v1.ContainerArgsDict:
    return {
        "name": _NAME,
        "image": image,
        # The kubelet expands $(NAME) in a command, and reads $$ as one dollar sign.
        "command": ["python3", "-I", "-c", inspect.getsource(efa_exporter).replace("$", "$$"), _HOST_SYSFS],
        "ports": [{"name": "metrics", "container_port": efa_exporter.PORT}],
        "readiness_probe": {"tcp_socket": {"port": "metrics"}},
        "resources": {"requests": {"cpu": "10m", "memory": "32Mi"}, "limits": {"memory": "64Mi"}},
        "volume_mounts": [{"name": "sys", "mount_path": _HOST_SYSFS, "read_only": True}],
        "security_context": {
            "run_as_non_root": True,
            "run_as_user": 65534,
            "allow_privilege_escalation": False,
            "read_only_root_filesystem": True,
            "capabilities": {"drop": ["ALL"]},
            "seccomp_profile": {"type": "RuntimeDefault"},
        },
    }
