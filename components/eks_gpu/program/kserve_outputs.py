"""The output `kserveRuntimes`."""

from collections.abc import Mapping
from typing import TypedDict

from eks_gpu.plan.kserve import RuntimePlan


class RuntimeOutputs(TypedDict):
    pool: str
    profile: str  # empty outside MIG pools
    resource: str


def runtime_outputs(runtimes: Mapping[str, RuntimePlan]) -> dict[str, RuntimeOutputs]:
    return {
        name: {"pool": one.pool.name, "profile": one.pod.slot.profile or "", "resource": one.pod.slot.resource}
        for name, one in runtimes.items()
    }
