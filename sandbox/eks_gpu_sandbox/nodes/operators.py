"""Placeholder pods where the GPU Operator, the EFA plugin and Karpenter would run theirs. They only turn Ready."""

from collections.abc import Iterator

from eks_gpu_sandbox.helm.releases import GPU_OPERATOR, accept
from eks_gpu_sandbox.kube.api import Api, Object, dig, reference

_EFA_PLUGIN = "aws-efa-k8s-device-plugin"
_LABEL = "sandbox.eks-gpu/placeholder"
_ANY_GPU = {"nvidia.com/gpu.present": "true"}
# Upstream's names, each with the chart's key that turns it off and the nodes that get one.
_DAEMONS = {
    "nvidia-operator-validator": ("validator", _ANY_GPU),
    "nvidia-device-plugin-daemonset": ("devicePlugin", _ANY_GPU),
    "gpu-feature-discovery": ("gfd", _ANY_GPU),
    "nvidia-dcgm-exporter": ("dcgmExporter", _ANY_GPU),
    "nvidia-device-plugin-mps-control-daemon": ("devicePlugin", {"nvidia.com/gpu.sharing-strategy": "mps"}),
    "nvidia-mig-manager": ("migManager", {"nvidia.com/mig.strategy": "mixed"}),
}


class Operators:
    def __init__(self, api: Api, *, charts_are_installed: bool) -> None:
        """With the charts installed, only what the operator itself would do is left."""
        self._api, self._charts_are_installed = api, charts_are_installed
        self._written: list[Object] | None = None

    def reconcile(self, releases: dict[str, Object]) -> None:
        wanted = [*_daemons(releases), *(() if self._charts_are_installed else _from_charts(releases))]
        for policy in self._api.find("nvidia.com/v1", "ClusterPolicy") if self._charts_are_installed else ():
            if "status" not in policy:
                accept(self._api, policy)
        if wanted == self._written:
            return
        for item in wanted:
            self._api.apply(item)
        names = {item["metadata"]["name"] for item in wanted}
        for kind in ("Deployment", "DaemonSet"):
            for item in self._api.find("apps/v1", kind, labels=_LABEL):
                if (metadata := item["metadata"])["name"] not in names:
                    self._api.delete(reference("apps/v1", kind, metadata["name"], metadata["namespace"]))
        self._written = wanted


def _daemons(releases: dict[str, Object]) -> Iterator[Object]:
    if operator := releases.get(GPU_OPERATOR):
        tolerations = dig(operator, "values.daemonsets.tolerations", [])
        for name, (key, nodes) in _DAEMONS.items():
            if dig(operator, f"values.{key}.enabled", True):
                place = {"nodeSelector": nodes, "tolerations": tolerations}
                yield _workload("DaemonSet", operator, {"app": name}, place)


def _from_charts(releases: dict[str, Object]) -> Iterator[Object]:
    if operator := releases.get(GPU_OPERATOR):
        yield _workload("Deployment", operator, {"app": GPU_OPERATOR}, {})
    if karpenter := releases.get("karpenter"):
        yield _workload("Deployment", karpenter, {"app.kubernetes.io/name": "karpenter"}, {})
    if plugin := releases.get(_EFA_PLUGIN):
        place = {key: plugin["values"][key] for key in ("nodeSelector", "tolerations") if key in plugin["values"]}
        yield _workload("DaemonSet", plugin, {"name": _EFA_PLUGIN}, place)


def _workload(kind: str, release: Object, labels: dict[str, str], place: Object) -> Object:
    (name,) = labels.values()
    item = reference("apps/v1", kind, name, release["namespace"])
    item["metadata"]["labels"] = {_LABEL: "true"}
    pod = {
        "metadata": {"labels": labels},
        "spec": {"containers": [{"name": "none", "image": "localhost/none"}], **place},
    }
    return item | {"spec": {"selector": {"matchLabels": labels}, "template": pod}}
