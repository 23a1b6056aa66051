"""Which instance type, shared in which way, holds a number of replicas for the least money."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from eks_gpu.hardware import InstanceType, MigProfile, catalog, prices
from eks_gpu.hardware.gpus import PROCESS_OVERHEAD_GIB
from eks_gpu.plan.pools.disks import nvme_gib
from eks_gpu.plan.pools.machine import machine_of
from eks_gpu.plan.pools.sharing import Mode
from eks_gpu.spec.base import Choice
from eks_gpu.spec.hardware import Architecture
from eks_gpu.spec.pool import MAX_NODES, GpuPoolSpec

DEFAULT_CPU_MILLIS = 500
DEFAULT_MEMORY_MIB = 2048
IMAGES_GIB = 60  # of a node's disk: an old and a new Triton image, both unpacked
_MAX_DISK_GIB = 16384
GPU_COUNTS = (1, 2, 4, 8)  # frameworks divide a model among these many
NODE_COUNTS = range(2, 9)  # that one replica is advised to span
_NODE_SHARE = 0.9  # of a node's CPU and memory, as Triton's default requests take


class Isolation(Choice):
    """What a replica must be safe from: nothing, a neighbour's use of memory, or a neighbour's crash as well."""

    NONE = "none"
    MEMORY = "memory"
    FAULT = "fault"


_MODES: dict[Isolation, tuple[Mode, ...]] = {
    Isolation.NONE: ("whole", "mig", "mps", "time-slicing"),
    Isolation.MEMORY: ("whole", "mig", "mps"),
    Isolation.FAULT: ("whole", "mig"),
}


class Span(NamedTuple):
    """A replica across several nodes."""

    gpus: int  # of each node
    nodes: int
    gib: float  # on each GPU


@dataclass(frozen=True)
class Need:
    gpu_memory_gib: float
    replicas: int
    isolation: Isolation = Isolation.NONE
    region: str = prices.REGION
    cpu_millis: int = DEFAULT_CPU_MILLIS
    memory_mib: int = DEFAULT_MEMORY_MIB
    architecture: Architecture | None = None
    splits: tuple[tuple[int, float], ...] = ()  # numbers of GPUs that a replica can span, each with the GiB on one
    disk_gib: float = 0  # for a replica's weights
    bfloat16: bool = False
    spans: tuple[Span, ...] = ()

    @property
    def process_gib(self) -> float:
        return self.gpu_memory_gib + PROCESS_OVERHEAD_GIB


@dataclass(frozen=True)
class Suggestion:
    type: InstanceType
    mode: Mode
    per_gpu: int
    nodes: int
    profile: MigProfile | None = None
    gpus: int = 1  # for each pod
    disk_gib: int | None = None  # if the default is too small
    span: int = 1  # nodes for each replica

    @property
    def monthly_usd(self) -> float:
        """Of the nodes alone, all running."""
        return round(self.nodes * (self.type.hourly_usd or 0) * prices.HOURS_PER_MONTH, 2)

    @property
    def slots(self) -> int:
        return self.nodes * (self.type.gpu_count // self.gpus) * self.per_gpu // self.span

    @property
    def spare_nodes(self) -> int:
        """Room for a lone replica's successor, so that an update leaves no gap."""
        return self.span if self.slots == 1 else 0

    @property
    def memory_gib(self) -> float:
        return self.profile.memory_gib if self.profile else self.type.gpu.usable_gib / self.per_gpu

    @property
    def compute_share(self) -> float:
        """Of one GPU, while every neighbour is busy."""
        if self.profile:
            return self.profile.compute_slices / self.type.gpu.compute_slices
        return 100 // self.per_gpu / 100 if self.mode == "mps" else 1 / self.per_gpu

    @property
    def pool(self) -> dict[str, Any]:
        """The pool as a stack file writes it."""
        most = self.nodes + self.spare_nodes
        pool: dict[str, Any] = {"instanceType": self.type.name, "nodes": {"min": 0, "max": most}}
        if self.profile:
            pool["sharing"] = {"mode": self.mode, "profiles": {self.profile.name: self.per_gpu}}
        elif self.mode != "whole":
            pool["sharing"] = {"mode": self.mode, "replicas": self.per_gpu}
        if self.span > 1:
            pool["fabric"] = "efa"
        return pool | ({"diskGib": self.disk_gib} if self.disk_gib else {})


def even_splits(gpu_memory_gib: float) -> tuple[tuple[int, float], ...]:
    return tuple((gpus, gpu_memory_gib / gpus) for gpus in GPU_COUNTS[1:])


def even_spans(gpu_memory_gib: float) -> tuple[Span, ...]:
    return tuple(Span(gpus, nodes, gpu_memory_gib / gpus / nodes) for gpus in GPU_COUNTS for nodes in NODE_COUNTS)


def suggest_across_nodes(need: Need) -> list[Suggestion]:
    """For a model that no node holds: for each GPU model, the cheapest pool with EFA. Cheapest first."""
    options = [
        Suggestion(each, "whole", 1, span.nodes * need.replicas, gpus=span.gpus, span=span.nodes)
        for each in _candidates(need)
        if each.efa_cards and min(_host_room(each, need)) >= 1
        for span in need.spans
        if span.gpus == each.gpu_count and span.gib <= each.gpu.usable_gib - PROCESS_OVERHEAD_GIB
        # Each node downloads all of the weights, and with EFA it keeps them on its own disks.
        if span.nodes * need.replicas <= MAX_NODES and need.disk_gib / _NODE_SHARE + IMAGES_GIB <= nvme_gib([each])
    ]
    best: dict[str, Suggestion] = {}
    for option in sorted(options, key=lambda option: (option.monthly_usd, option.span)):
        best.setdefault(option.type.gpu.name, option)
    return list(best.values())


def suggest(need: Need) -> list[Suggestion]:
    """For each GPU model and way of sharing it, the cheapest pool that holds the replicas. Cheapest first."""
    options = [option for each in _candidates(need) for option in _options(each, need) if option.nodes <= MAX_NODES]
    best: dict[tuple[str, Mode], Suggestion] = {}
    for option in sorted(options, key=_rank):
        best.setdefault((option.type.gpu.name, option.mode), option)
    return [_with_disk(option, need) for option in best.values()]


def _with_disk(option: Suggestion, need: Need) -> Suggestion:
    wanted = math.ceil(need.disk_gib * min(need.replicas, option.slots // option.nodes) / _NODE_SHARE) + IMAGES_GIB
    if wanted <= GpuPoolSpec.model_fields["disk_gib"].default:
        return option
    return replace(option, disk_gib=min(-(-wanted // 50) * 50, _MAX_DISK_GIB))


def one_gpu_each(need: Need) -> Suggestion | None:
    """The cheapest way with no sharing, however many pools it takes."""
    options = (option for each in _candidates(need) for option in _options(each, need) if option.mode == "whole")
    return min(options, key=_rank, default=None)


def closest(need: Need) -> list[str]:
    """For a need that no pool meets: why not, and what comes nearest."""
    types = _candidates(need)
    if not types:
        kind = f"{need.architecture} " if need.architecture else ""
        return [f"The catalog lists no {kind}GPU type with a price in {need.region}.", *_elsewhere(need)]
    large_enough = [each for each in types if _gpus_for(each, need)]
    if not large_enough:
        return [*_too_much_gpu_memory(need, types), *_elsewhere(need)]
    if options := [option for each in large_enough for option in _options(each, need)]:
        densest = max(options, key=lambda option: (option.slots // option.nodes, -option.monthly_usd))
        most = densest.slots // densest.nodes * MAX_NODES
        return [
            f"A pool has at most {MAX_NODES} nodes. The most that one holds is {most:,} replicas, on"
            f" {densest.type.name} ({densest.mode}). Divide the replicas among several pools."
        ]
    roomiest = max(large_enough, key=lambda each: min(_host_room(each, need)[:2]))
    machine = machine_of(roomiest)
    return [
        f"No node with such a GPU has {need.cpu_millis / 1000:g} vCPUs and {need.memory_mib / 1024:g} GiB of memory for"
        f" one replica. The closest is {roomiest.name}, with {machine.workload_cpu_millis * _NODE_SHARE / 1000:.0f}"
        f" vCPUs and {machine.workload_memory_mib * _NODE_SHARE / 1024:.0f} GiB to spare.",
        *_elsewhere(need),
    ]


def _rank(option: Suggestion) -> tuple[float, bool, float, bool]:
    """At equal cost time-slicing comes last: it caps no memory, and models that do not batch serve less on it."""
    return option.monthly_usd, option.mode == "time-slicing", -option.compute_share, option.mode == "mps"


def _candidates(need: Need) -> list[InstanceType]:
    return [
        each
        for each in catalog.usable_types()
        if each.hourly_usd
        and each.gpu.runs_current_cuda
        and each.offered_in(need.region) is not False
        and (each.gpu.has_bfloat16 or not need.bfloat16)
        and need.architecture in (None, each.architecture)
    ]


def _host_room(instance_type: InstanceType, need: Need) -> tuple[float, float, float]:
    """How many replicas a node's CPU, memory and pod limit would each allow."""
    machine = machine_of(instance_type)
    return (
        machine.workload_cpu_millis * _NODE_SHARE / need.cpu_millis,
        machine.workload_memory_mib * _NODE_SHARE / need.memory_mib,
        machine.workload_pods,
    )


def _gpus_for(instance_type: InstanceType, need: Need) -> int:
    """The fewest that hold a replica, or 0 if the node has too few."""
    room = instance_type.gpu.usable_gib - PROCESS_OVERHEAD_GIB
    ways = ((1, need.gpu_memory_gib), *need.splits)
    return next((gpus for gpus, gib in ways if gib <= room and gpus <= instance_type.gpu_count), 0)


def _options(instance_type: InstanceType, need: Need) -> Iterator[Suggestion]:
    gpu, gpus = instance_type.gpu, instance_type.gpu_count
    if (span := _gpus_for(instance_type, need)) > 1:
        if on_a_node := min(gpus // span, int(min(_host_room(instance_type, need)))):
            yield Suggestion(instance_type, "whole", 1, -(-need.replicas // on_a_node), gpus=span)
        return
    host_allows = int(min(_host_room(instance_type, need))) // gpus
    most = min(host_allows, int(gpu.usable_gib / need.process_gib))
    if most < 1:
        return

    def nodes_for(per_gpu: int) -> int:
        return -(-need.replicas // (per_gpu * gpus))

    yield Suggestion(instance_type, "whole", 1, nodes_for(1))
    shared = []
    limits: dict[Mode, int] = {"mps": min(most, gpu.max_mps_clients), "time-slicing": most}
    for mode, limit in limits.items():
        # As few replicas on each GPU as the fewest nodes allow, so that each gets as much as it can.
        nodes = nodes_for(limit)
        shared.append(Suggestion(instance_type, mode, -(-need.replicas // (nodes * gpus)), nodes))
    for profile in gpu.mig_profiles:
        if not profile.variant and profile.memory_gib >= need.process_gib:
            count = min(profile.most, host_allows)
            shared.append(Suggestion(instance_type, "mig", count, nodes_for(count), profile))
    # Sharing that saves no node only takes away.
    yield from (option for option in shared if option.mode in _MODES[need.isolation] and option.nodes < nodes_for(1))


def _too_much_gpu_memory(need: Need, types: list[InstanceType]) -> Iterator[str]:
    largest = max(types, key=lambda each: (each.gpu.usable_gib, -(each.hourly_usd or 0)))
    yield (
        f"No GPU in {need.region} holds {need.gpu_memory_gib:g} GiB. The closest is the {largest.gpu.name} in"
        f" {largest.name}, with room for {largest.gpu.usable_gib - PROCESS_OVERHEAD_GIB:g} GiB."
    )
    if need.splits:
        nodes = f"more than {max(span.nodes for span in need.spans)}" if need.spans else "several"
        yield f"No node holds it across {need.splits[-1][0]} GPUs either: it needs quantizing, or {nodes} nodes."


def _elsewhere(need: Need) -> list[str]:
    area = need.region.partition("-")[0]
    for region in sorted(catalog.regions_covered(), key=lambda other: not other.startswith(area)):
        if found := suggest(replace(need, region=region)):
            return [f"In {region}, {found[0].type.name} would do."]
    return []
