"""What the rules ask of a set of nodes, whether a managed node group or Karpenter starts them."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import yaml

from eks_gpu.core.names import DEVICE_PLUGIN_CONFIG_LABEL, POOL_LABEL, SHARING_KEY
from eks_gpu.hardware import catalog
from eks_gpu.hardware.cpu_types import cpu_type
from eks_gpu_policies.resources import Resource, Stack
from eks_gpu_policies.values import Value
from eks_gpu_policies.workloads import chart_name

INSTANCE_TYPE_LABEL = "node.kubernetes.io/instance-type"
MOST_GPUS_PER_NODE = 8
_VCPUS_OF_METAL = 192


def gpus_of(instance_type: str) -> int:
    """A GPU type that the catalog lacks counts as the largest, so that a limit errs on the safe side."""
    known = catalog.instance_types().get(instance_type)
    if known:
        return max(known.gpu_count, 1)
    family = instance_type.partition(".")[0]
    has_nvidia_gpus = family.startswith(("g", "p")) and family != "g4ad"
    return MOST_GPUS_PER_NODE if has_nvidia_gpus else 0


def vcpus_of(instance_type: str) -> int:
    """A type that the catalogs lack is counted by its size's name, or else as a large one."""
    if known := catalog.instance_types().get(instance_type) or cpu_type(instance_type):
        return known.vcpus
    if size := re.search(r"[.-](\d*)xl(arge)?$", instance_type):
        return 4 * int(size[1] or 1)
    return 2 if instance_type.endswith((".medium", ".large")) else _VCPUS_OF_METAL


@dataclass(frozen=True)
class Nodes(ABC):
    resource: Resource
    stack: Stack

    @property
    @abstractmethod
    def instance_types(self) -> list[str]: ...

    @property
    @abstractmethod
    def has_nvidia_ami(self) -> bool: ...

    @property
    @abstractmethod
    def gpus_per_node(self) -> int: ...

    @property
    @abstractmethod
    def labels(self) -> dict[str, str]: ...

    @property
    @abstractmethod
    def taints(self) -> list[tuple[str, str, str]]:
        """Key, value and effect, in Kubernetes's spelling, of each taint that keeps pods away."""

    @property
    @abstractmethod
    def slots(self) -> dict[str, int]:
        """The GPU resources that one node offers."""

    @property
    def pool(self) -> str:
        return self.labels.get(POOL_LABEL) or self.resource.name

    @cached_property
    def replication(self) -> str | None:
        """`time-slicing` or `mps` when several pods get the same GPU or MIG instance."""
        if (mode := self.labels.get(SHARING_KEY)) in ("time-slicing", "mps"):
            return mode
        sharing = _plugin_config(self.stack, self.labels)["sharing"]
        if sharing["timeSlicing"]["resources"].given:
            return "time-slicing"
        return "mps" if sharing["mps"]["resources"].given else None


def _plugin_config(stack: Stack, labels: Mapping[str, str]) -> Value:
    """The device plugin's configuration for nodes with these labels, from Helm values or from a ConfigMap."""
    for release in (resource for resource in stack.resources if chart_name(resource) == "gpu-operator"):
        config = release["values"]["devicePlugin"]["config"]
        key = labels.get(DEVICE_PLUGIN_CONFIG_LABEL) or config["default"].text
        config_maps = stack.of_kind("kubernetes:core/v1:ConfigMap")
        named = [item["data"] for item in config_maps if item["metadata"]["name"].raw == config["name"].raw]
        for data in (config["data"], *named):
            if text := data[key].text:
                try:
                    return Value(yaml.safe_load(text))
                except yaml.YAMLError:
                    continue  # the plugin would not start, so it would share nothing
    return Value(None)
