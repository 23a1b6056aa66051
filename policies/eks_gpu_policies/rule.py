"""What a rule is: a function from one resource to messages that give the fix.

The engine runs a rule that sets `reads_stack` once all resources are known, which in `pulumi up` is the end of the
preview. It runs any other before it creates each resource.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from eks_gpu_policies.resources import ENVIRONMENTS, Environment, Resource, Stack
from eks_gpu_policies.settings import Settings

S = TypeVar("S", bound=Settings)

KUBERNETES = "kubernetes:"  # as a kind: every Kubernetes object and Helm chart
BEYOND_DEV: tuple[Environment, ...] = ("staging", "prod")


@dataclass(frozen=True)
class Context(Generic[S]):
    settings: S
    environment: Environment
    stack: Stack  # empty unless the rule sets `reads_stack`


Check = Callable[[Resource, Context[Any]], Iterator[str]]


@dataclass(frozen=True)
class Rule:
    name: str
    description: str
    check: Check
    kinds: tuple[str, ...]
    reads_stack: bool
    environments: tuple[Environment, ...]
    settings: type[Settings]

    def applies_to(self, resource: Resource) -> bool:
        return resource.kind in self.kinds or (KUBERNETES in self.kinds and resource.type.startswith(KUBERNETES))


def rule(
    name: str,
    *kinds: str,
    reads_stack: bool | None = None,
    environments: tuple[Environment, ...] = ENVIRONMENTS,
    settings: type[Settings] = Settings,
    description: str,
) -> Callable[[Check], Rule]:
    """Kubernetes objects carry no environment tag, so by default a rule about them reads the stack to learn it."""
    whole = any(kind.startswith(KUBERNETES) for kind in kinds) if reads_stack is None else reads_stack
    return lambda check: Rule(name, description, check, kinds, whole, environments, settings)
