"""What a Karpenter NodePool's nodes will be, read from it, its EC2NodeClass and the NodeOverlays."""

import re
from collections.abc import Callable, Iterator
from functools import cached_property

from eks_gpu.core.names import GPU_RESOURCE, POOL_LABEL, SHARING_KEY
from eks_gpu.hardware import catalog
from eks_gpu.hardware.cpu_types import cpu_type_names
from eks_gpu_policies.nodes import INSTANCE_TYPE_LABEL, Nodes, gpus_of, vcpus_of
from eks_gpu_policies.requirements import labels_of_type, meets
from eks_gpu_policies.resources import NODE_CLASS, NODE_OVERLAY, Resource, Stack
from eks_gpu_policies.values import Value
from eks_gpu_policies.workloads import chart_name

_NAME_LABEL = "karpenter.sh/nodepool"
_SUFFIXES = {"": 1, "m": 0.001, "k": 1000, "Ki": 1024, "M": 1000**2, "Mi": 1024**2}


class NodePool(Nodes):
    @property
    def name(self) -> str:
        return self.resource["metadata"]["name"].text

    @property
    def pool(self) -> str:
        return self.labels.get(POOL_LABEL) or self.name or self.resource.name

    @property
    def node(self) -> Value:
        return self.resource["spec"]["template"]["spec"]

    @cached_property
    def node_classes(self) -> list[Resource]:
        """Its class, if the stack declares that. A name that Pulumi draws is followed by the dependency."""
        wanted = self.node["nodeClassRef"]["name"].raw
        classes = self.stack.of_kind(NODE_CLASS)
        named = [one for one in classes if isinstance(wanted, str) and one["metadata"]["name"].raw == wanted]
        return named or self.stack.sources(self.resource, "spec", NODE_CLASS)

    def foresees(self, label: str) -> bool:
        """Whether Karpenter knows of this label before the node exists."""
        required = (one["key"].text for one in self.node["requirements"])
        return label in self.labels or _is_well_known(label) or label in required

    def only(self, label: str) -> list[str]:
        """The values that the pool confines a label to. Empty if it lists none."""
        if label in self.labels:
            return [self.labels[label]]
        tests = (one for one in self.node["requirements"] if (one["key"].text, one["operator"].text) == (label, "In"))
        return min((one["values"].texts for one in tests), key=len, default=[])

    @cached_property
    def instance_types(self) -> list[str]:
        """Those that it names, or else each one in the catalogs that meets its requirements."""
        requirements = list(self.node["requirements"])
        parts = [part for one in requirements for part in (one["key"], one["values"], *one["values"])]
        if not all(part.known for part in (self.node["requirements"], *parts)):
            return []
        candidates = self.only(INSTANCE_TYPE_LABEL) or [*catalog.instance_types(), *cpu_type_names()]
        return [name for name in candidates if meets(labels_of_type(name), requirements)]

    @property
    def has_nvidia_ami(self) -> bool:
        """Given an alias, Karpenter takes the NVIDIA image for a GPU type."""
        terms = [term for one in self.node_classes for term in one["spec"]["amiSelectorTerms"]]
        return any(
            term["alias"].text.startswith(("al2", "bottlerocket"))
            or re.search("nvidia|-gpu", term["ssmParameter"].text + term["name"].text)
            for term in terms
        )

    @cached_property
    def gpus_per_node(self) -> int:
        return max(map(self._gpus, self.instance_types), default=0)

    @cached_property
    def labels(self) -> dict[str, str]:
        written = self.resource["spec"]["template"]["metadata"]["labels"].entries()
        return {key: value.text for key, value in written} | ({_NAME_LABEL: self.name} if self.name else {})

    @cached_property
    def taints(self) -> list[tuple[str, str, str]]:
        taints = [(taint["key"].text, taint["value"].text, taint["effect"].text) for taint in self.node["taints"]]
        return [taint for taint in taints if taint[2] in ("NoSchedule", "NoExecute")]

    @cached_property
    def slots(self) -> dict[str, int]:
        """Of the roomiest type, as Karpenter counts them."""
        most: dict[str, int] = {}
        for name in filter(gpus_of, self.instance_types):
            for resource, count in self._capacity(name).items():
                if count and resource.startswith("nvidia.com/"):
                    most[resource] = max(count, most.get(resource, 0))
        return most

    @property
    def most_gpus(self) -> int | None:
        """None where no limit holds."""
        return self._most(self._gpus)

    @property
    def most_vcpus(self) -> int | None:
        """Of its nodes with no GPU. None where no limit holds."""
        return self._most(lambda name: 0 if gpus_of(name) else vcpus_of(name))

    def _most(self, amount: Callable[[str], int]) -> int | None:
        spec, amounts = self.resource["spec"], {name: n for name in self.instance_types if (n := amount(name))}
        if not (amounts and spec["limits"].known and all(limit.known for _, limit in spec["limits"].entries())):
            return 0
        limits = {key: n for key, limit in spec["limits"].entries() if (n := _quantity(limit)) is not None}
        if spec["replicas"].given:  # a static pool, which pods do not grow
            return max(spec["replicas"].count, limits.get("nodes", 0)) * max(amounts.values())
        if limits.get("nodes") == 0:
            return 0
        # In a burst, Karpenter counts a limit down by each node's capacity. Only an overlay adds `nodes` to that.
        capacities = {name: self._capacity(name) for name in amounts}
        return min(
            (
                max(limit * amounts[name] // capacity[resource] for name, capacity in capacities.items())
                for resource, limit in limits.items()
                if all(capacity.get(resource) for capacity in capacities.values())
            ),
            default=None,
        )

    def _gpus(self, instance_type: str) -> int:
        if self.labels.get(SHARING_KEY) == "whole" and instance_type not in catalog.instance_types():
            return self._capacity(instance_type)[GPU_RESOURCE]
        return gpus_of(instance_type)

    def _capacity(self, instance_type: str) -> dict[str, int]:
        capacity = {"cpu": vcpus_of(instance_type), GPU_RESOURCE: gpus_of(instance_type)}
        # An overlay may name any label of the pool's own, and those that it lacks do not match.
        labels = {_NAME_LABEL: None, **self.labels, **labels_of_type(instance_type)}
        for spec in self._overlays:
            absent = dict.fromkeys(key for one in spec["requirements"] if not _is_well_known(key := one["key"].text))
            if meets(absent | labels, spec["requirements"]):
                capacity |= {key: _quantity(value) or 0 for key, value in spec["capacity"].entries()}
        return capacity

    @cached_property
    def _overlays(self) -> list[Value]:
        """The heaviest last. Karpenter reads none unless its feature gate is on, which its chart leaves off."""
        for release in (one for one in self.stack.resources if chart_name(one) == "karpenter"):
            gate = release["values"]["settings"]["featureGates"]["nodeOverlay"]
            if gate.is_not_true and (gate.given or not release["valueYamlFiles"].given):
                return []
        return sorted((one["spec"] for one in self.stack.of_kind(NODE_OVERLAY)), key=lambda spec: spec["weight"].count)


def _is_well_known(label: str) -> bool:
    """Karpenter sets these on the nodes of any pool."""
    return label.startswith(("karpenter.sh/", "karpenter.k8s.aws/", "topology.", "failure-domain.beta.")) or (
        label.removeprefix("beta.").removeprefix("node.")
        in ("kubernetes.io/arch", "kubernetes.io/os", "kubernetes.io/instance-type")
    )


def selected(node_class: Resource, terms: str, kind: str, stack: Stack) -> list[Resource]:
    """The stack's subnets or security groups that a class takes, by ID or by tags."""
    by_tags = [one for one in stack.of_kind(kind) if any(_has_tags(one, tags) for tags in _tags(node_class, terms))]
    return list(dict.fromkeys([*stack.sources(node_class, "spec", kind), *by_tags]))


def _tags(node_class: Resource, terms: str) -> Iterator[Value]:
    listed = node_class["spec"][terms]
    return (
        term["tags"] for term in (listed if isinstance(listed.raw, list) else ()) if isinstance(term["tags"].raw, dict)
    )


def _has_tags(resource: Resource, wanted: Value) -> bool:
    tags = resource["tags"]
    return wanted.given and all(
        tags[key].given and value.raw in ("*", tags[key].raw) for key, value in wanted.entries()
    )


def _quantity(value: Value) -> int | None:
    found = re.fullmatch(r"(\d+(?:\.\d+)?)(m|k|Ki|M|Mi|)", value.text)
    return int(float(found[1]) * _SUFFIXES[found[2]]) if found else None
