"""The output `kserveRuntimes`, and how another stack finds a runtime in it."""

from collections.abc import Mapping
from typing import TypedDict

import pulumi

from eks_gpu.hardware.mig import canonical_name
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


def runtime_name(runtimes: Mapping[str, RuntimeOutputs], pool: str, profile: str | None, *, stack: str) -> str:
    if not runtimes:
        raise pulumi.RunError(f"The stack {stack} has no KServe runtime. Give it `install: {{kserve: true}}`.")
    by_profile = {one["profile"]: name for name, one in runtimes.items() if one["pool"] == pool}
    if not by_profile:
        pools = ", ".join(sorted({one["pool"] for one in runtimes.values()}))
        raise pulumi.RunError(f"The stack {stack} has no KServe runtime for a pool {pool!r}. Name one of: {pools}.")
    if profile is None and len(by_profile) == 1:
        return next(iter(by_profile.values()))
    if profile and (name := by_profile.get(canonical_name(profile) or profile)):
        return name
    fix = "Leave `profile` out." if "" in by_profile else f"Pass one of these profiles: {', '.join(by_profile)}."
    raise pulumi.RunError(f"No single runtime of the pool {pool} has the profile {profile!r}. {fix}")
