"""Declared resources, and the links between them."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, get_args

from eks_gpu.core.names import ENVIRONMENT_TAG
from eks_gpu_policies.values import Value

Environment = Literal["dev", "staging", "prod"]
ENVIRONMENTS: tuple[Environment, ...] = get_args(Environment)
NODE_POOL = "kubernetes:karpenter.sh/v1:NodePool"
NODE_CLASS = "kubernetes:karpenter.k8s.aws/v1:EC2NodeClass"
NODE_OVERLAY = "kubernetes:karpenter.sh/v1alpha1:NodeOverlay"
STORAGE_CLASS_KIND = "kubernetes:storage.k8s.io/v1:StorageClass"
_COMPONENT = "eks-gpu:index:"


@dataclass(frozen=True, eq=False)
class Resource:
    urn: str
    type: str
    name: str
    raw_inputs: Mapping[str, object]
    property_dependencies: Mapping[str, Sequence[str]] = field(default_factory=dict)

    def __getitem__(self, key: str) -> Value:
        return Value(self.raw_inputs)[key]

    @cached_property
    def kind(self) -> str:
        """`aws:eks/nodeGroup:NodeGroup` is `eks.NodeGroup`. Other providers' tokens stay as they are."""
        package, _, rest = self.type.partition(":")
        return f"{rest.partition('/')[0]}.{rest.rpartition(':')[2]}" if package == "aws" else self.type

    @cached_property
    def maps(self) -> list[Value]:
        return list(Value(self.raw_inputs).maps())

    @property
    def settings(self) -> Value:
        """Where its EC2 settings are: an EC2NodeClass has in its `spec` what a launch template has at the top."""
        return self["spec"] if self.kind == NODE_CLASS else Value(self.raw_inputs)

    @property
    def is_ours(self) -> bool:
        """Made by one of the library's components, and not by hand."""
        return any(parent.startswith(_COMPONENT) for parent in self._parent_types)

    def is_in(self, component: str) -> bool:
        return f"{_COMPONENT}{component}" in self._parent_types

    @property
    def _parent_types(self) -> list[str]:
        return self.urn.split("::")[2].split("$")[:-1]

    @property
    def stack_name(self) -> str:
        return self.urn.removeprefix("urn:pulumi:").partition("::")[0]

    @property
    def environment(self) -> Environment | None:
        """What the resource's own tag says. A tag that names no environment counts as the strictest."""
        tag = self.settings["tags"][ENVIRONMENT_TAG]
        if not tag.given:
            return None
        return next((name for name in ENVIRONMENTS if name == tag.raw), "prod")


class Stack:
    """Resources are related by their dependencies, never by ids: a first preview knows no id."""

    def __init__(self, resources: Iterable[Resource] = ()) -> None:
        self.resources = sorted(resources, key=lambda resource: resource.urn)
        self._by_urn = {resource.urn: resource for resource in self.resources}
        self._by_kind: dict[str, list[Resource]] = defaultdict(list)
        for resource in self.resources:
            self._by_kind[resource.kind].append(resource)

    @cached_property
    def environment(self) -> Environment:
        """The strictest that any resource is tagged with."""
        tagged = {resource.environment for resource in self.resources}
        return next((name for name in reversed(ENVIRONMENTS) if name in tagged), "prod")

    def of_kind(self, *kinds: str) -> list[Resource]:
        return [resource for kind in kinds for resource in self._by_kind.get(kind, ())]

    def sources(self, resource: Resource, key: str, *kinds: str) -> list[Resource]:
        """The resources of these kinds that the input `key` was computed from."""
        found = (self._by_urn.get(urn) for urn in sorted(set(resource.property_dependencies.get(key, ()))))
        return [source for source in found if source and source.kind in kinds]

    def users(self, resource: Resource, key: str, *kinds: str) -> list[Resource]:
        """The resources of these kinds whose input `key` was computed from `resource`."""
        return [user for user in self.of_kind(*kinds) if resource.urn in user.property_dependencies.get(key, ())]
