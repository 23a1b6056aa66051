"""From what one pod was shown to do, to the stack file's keys and the cost."""

import math
from bisect import bisect_left
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from eks_gpu.core.findings import Finding, Report
from eks_gpu.hardware.prices import HOURS_PER_MONTH
from eks_gpu.live.bench.runs import Counted, Run
from eks_gpu.live.bench.verdict import Note
from eks_gpu.plan.cost import slot_hourly_usd
from eks_gpu.plan.platform import PlatformPlan, plan_platform
from eks_gpu.plan.serving import ServicePlan
from eks_gpu.plan.serving.rollouts import Tenant, plan_rollouts
from eks_gpu.spec.pool import MAX_NODES, GpuPoolSpec, NodeRange
from eks_gpu.spec.triton import AutoscalingSpec, ReplicaRange, TritonSpec

_SURGE = 1.25  # what the autoscaler may add for load above the goal
_SMALLEST_TARGET = 0.01  # Kubernetes counts in thousandths


@dataclass(frozen=True)
class Sizing:
    rps: float
    pod_rps: float
    target_in_flight: float
    tokens_per_request: float | None
    pod_hourly_usd: float | None

    @property
    def replicas(self) -> int:
        return max(1, math.ceil(round(self.rps / self.pod_rps, 6)))

    @property
    def monthly_usd(self) -> float | None:
        return self.pod_hourly_usd and self.replicas * self.pod_hourly_usd * HOURS_PER_MONTH

    @property
    def usd_per_million_requests(self) -> float | None:
        """At the goal's rate, which may leave the pods partly idle."""
        return self.pod_hourly_usd and self.replicas * self.pod_hourly_usd / (self.rps * 3600) * 1e6

    @property
    def usd_per_million_tokens(self) -> float | None:
        each = self.usd_per_million_requests
        return each / self.tokens_per_request if each and self.tokens_per_request else None


def size(proof: Run, rps: float, pod_hourly_usd: float | None) -> Sizing:
    """The target is what the scaling query read of a pod at that rate, so the autoscaler holds each pod there."""
    # Random arrivals stray from their rate. A pod that got fewer has proved no more.
    rate = float(f"{min(proof.rps, proof.load.rate or math.inf):.3g}")
    target = max(_SMALLEST_TARGET, float(f"{rate * proof.counted_ms / 1000:.2g}"))
    return Sizing(rps, rate, target, proof.tokens_per_request, pod_hourly_usd)


def counted_by(spec: TritonSpec) -> Counted:
    """As in plan/serving/scaling.py, which knows the ensembles of a folder and not those of a bucket."""
    return Counted(spec.autoscaling.models if spec.autoscaling else (), skips_ensembles=spec.uploads_models)


def pod_hourly_usd(service: ServicePlan) -> float | None:
    """Its slots' part of the node's price, or its part of the CPU or memory if that leaves slots unusable."""
    pod, machine = service.pod, service.pool.machine
    slot = slot_hourly_usd(service.pool, pod.slot)
    if slot is None or machine.hourly_usd is None:
        return None
    share = max(pod.cpu_millis / machine.workload_cpu_millis, pod.memory_mib / machine.workload_memory_mib)
    return service.spec.nodes * max(slot * pod.slots, machine.hourly_usd * share)


@dataclass(frozen=True)
class Entry:
    service: dict[str, Any]  # the keys to set
    pool: dict[str, Any] | None = None  # if it must grow
    findings: tuple[Finding, ...] = ()  # what `check` would newly say


def entry_alone(sizing: Sizing, model: str) -> Entry:
    """With no stack to say what the query counts, the entry says it."""
    replicas = {"min": sizing.replicas, "max": math.ceil(sizing.replicas * _SURGE)}
    return Entry({"replicas": replicas, "autoscaling": {"targetInFlight": sizing.target_in_flight, "models": [model]}})


def entry_in(plan: PlatformPlan, service: ServicePlan, sizing: Sizing, *, root: Path) -> Entry:
    """Keeps the second pod and the higher maximum that the stack may already have. The real planner judges it."""
    old = service.spec
    least = max(sizing.replicas, min(2, old.replicas.min))
    spec = old.model_copy(
        update={
            "replicas": ReplicaRange(min=least, max=max(math.ceil(least * _SURGE), old.replicas.max)),
            "autoscaling": (old.autoscaling or AutoscalingSpec()).model_copy(
                update={"target_in_flight": sizing.target_in_flight}
            ),
        }
    )
    pool = _pool_that_holds(plan, service, spec)
    changed = {"triton": plan.spec.triton | {service.name: spec}, "gpu_pools": plan.spec.gpu_pools | {old.pool: pool}}
    before, after = Report(), Report()
    plan_platform(plan.spec, before, root=root)
    plan_platform(plan.spec.model_copy(update=changed), after, root=root)
    known = set(map(_gist, before.findings))
    keys = spec.model_dump(mode="json", by_alias=True, include={"autoscaling"}, exclude_defaults=True)
    return Entry(
        {"replicas": spec.replicas.model_dump(), **keys},
        {"nodes": pool.nodes.model_dump()} if pool.nodes.max > service.pool.max_nodes else None,
        tuple(found for found in after.findings if _gist(found) not in known),
    )


def _gist(found: Finding) -> tuple[str, ...]:
    """Without the key, since a finding can move to `replicas` once that is written."""
    return found.severity, found.code, *found.path.split(".")[:2]


def _pool_that_holds(plan: PlatformPlan, service: ServicePlan, spec: TritonSpec) -> GpuPoolSpec:
    pool = service.pool
    tenants = [
        Tenant(name, spec if other is service else other.spec, other.pod)
        for name, other in plan.services.items()
        if other.pool.name == pool.name
    ]

    def grown(nodes: int) -> GpuPoolSpec:
        return pool.spec.model_copy(update={"nodes": NodeRange(min=pool.spec.nodes.min, max=nodes)})

    def holds(nodes: int) -> bool:
        plan_rollouts(replace(pool, spec=grown(nodes)), tenants, report := Report())
        return not any(found.code in ("pool-too-small", "tight-packing") for found in report.findings)

    return grown(bisect_left(range(MAX_NODES), True, lo=pool.max_nodes, key=holds))


def sharing_doubt(service: ServicePlan) -> Note | None:
    """One pod was tested, and a full pool has several on each GPU."""
    sharing = service.pool.sharing
    if sharing.replicas == 1:
        return None
    if sharing.mode == "mps":
        effect = "MPS holds each to its share of the threads, but they share the memory's bandwidth, so expect less."
    else:
        effect = f"They take turns, so if the GPU is the limit, you need up to {sharing.replicas} times these replicas."
    return Note(
        "shared-gpu",
        f"Up to {sharing.replicas} pods share a GPU in the pool {service.pool.name}, and only one was loaded. {effect}"
        " To measure that, test while the others are busy.",
    )
