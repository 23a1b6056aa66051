"""What one pod asks of its node."""

import math
from dataclasses import dataclass

from eks_gpu.core.findings import Report
from eks_gpu.hardware import catalog
from eks_gpu.hardware.mig import canonical_name
from eks_gpu.plan.pools.pool import PoolPlan
from eks_gpu.plan.pools.sharing import Slot
from eks_gpu.plan.serving.pod_disk import PodDisk
from eks_gpu.plan.serving.weights import Weights
from eks_gpu.spec.quantities import cpu_millis, memory_mib
from eks_gpu.spec.triton import Backend, TritonSpec

# Defaults leave a tenth of the node for DaemonSets that eks-gpu does not know of, such as a log shipper.
_USED = 0.9
_SMALL_MEMORY_MIB = 1024


@dataclass(frozen=True)
class PodResources:
    slot: Slot
    slots: int
    cpu_millis: int
    memory_mib: int
    disk_mib: int
    shared_memory_mib: int | None


def more_gpus(pool: PoolPlan, wanted: int) -> str:
    """The start of a sentence on how a pod can get this many."""
    machine = pool.machine.type
    if pool.sharing.mode != "whole":
        return "A shared pool gives a pod one slot: use a pool of whole GPUs"
    if wanted <= machine.gpu_count:
        return f"Set `gpus: {wanted}`"
    if any(wanted <= other.gpu_count for other in catalog.usable_types()):
        return (
            f"A pod runs on one node, and {machine.name} has {machine.gpu_count}: use a type with {wanted} GPUs or more"
        )
    return "A pod runs on one node, and no type has that many: use GPUs with more memory each"


def plan_resources(
    spec: TritonSpec, pool: PoolPlan, report: Report, *, models_bytes: int | None, weights: Weights
) -> PodResources | None:
    """`models_bytes` is None where the repository cannot be seen."""
    slot = _slot(spec, pool, report.at("profile"))
    if slot is None or not _gpus_fit(spec, pool, slot, report.at("gpus")):
        return None
    whole_node = sum(other.per_node * other.gpu_fraction for other in pool.sharing.slots)
    share = _USED * spec.gpus * slot.gpu_fraction / whole_node
    machine = pool.machine
    cpu = cpu_millis(spec.cpu) if spec.cpu else max(1, int(machine.workload_cpu_millis * share))
    memory = memory_mib(spec.memory) if spec.memory else max(2, int(machine.workload_memory_mib * share))
    node = f"after the system's share, a node of pool {pool.name}"
    if cpu > machine.workload_cpu_millis:
        report.at("cpu").error(
            "cpu-too-large",
            f"Each pod asks for {spec.cpu} CPU, but {node} has {machine.workload_cpu_millis}m."
            " Ask for less, or use a larger instance type.",
        )
    if memory > machine.workload_memory_mib:
        report.at("memory").error(
            "memory-too-large",
            f"Each pod asks for {spec.memory}, but {node} has {machine.workload_memory_mib}Mi."
            " Ask for less, or use a larger instance type.",
        )
    if spec.memory is None and memory < _SMALL_MEMORY_MIB:
        report.warn(
            "little-memory",
            f"A slot's share of a node in pool {pool.name} is {memory}Mi of memory, which Triton is likely to exceed."
            " Set `memory`, share the GPU fewer ways, or use a larger instance type.",
        )
    _check_gpu_memory(spec, pool, slot, report.at("gpuMemoryGib"))
    # Each pod of a group downloads all of the weights, though it loads only its own layers.
    disk = PodDisk(spec, pool, slot.memory_gib * spec.gpus * spec.nodes, share)
    return PodResources(
        slot=slot,
        slots=spec.gpus,
        cpu_millis=cpu,
        memory_mib=memory,
        disk_mib=disk.reserve_mib(models_bytes, weights, report),
        shared_memory_mib=_shared_memory_mib(spec, pool, memory, report.at("sharedMemory")),
    )


def _slot(spec: TritonSpec, pool: PoolPlan, report: Report) -> Slot | None:
    slots = pool.sharing.slots
    profiles = ", ".join(slot.profile for slot in slots if slot.profile)
    if spec.profile is None:
        if len(slots) == 1:
            return slots[0]
        report.error(
            "profile-needed", f"Pool {pool.name} has several MIG profiles. Set `profile` to one of {profiles}."
        )
        return None
    for slot in slots:
        if slot.profile and slot.profile == canonical_name(spec.profile):
            return slot
    fix = f"It has {profiles}." if profiles else "It does not use MIG, so remove `profile`."
    report.error("unknown-profile", f"Pool {pool.name} has no profile {spec.profile!r}. {fix}")
    return None


def _gpus_fit(spec: TritonSpec, pool: PoolPlan, slot: Slot, report: Report) -> bool:
    mode = pool.sharing.mode
    if spec.spans_nodes and mode != "whole":
        return False  # the group's own finding says why
    if spec.gpus > 1 and mode != "whole":
        instead = "a larger profile" if mode == "mig" else "a pool with fewer `replicas`"
        report.error(
            "several-shared-slots",
            f"Pool {pool.name} shares its GPUs ({mode}), and a second slot there gives a pod nothing more."
            f" Remove `gpus`, and use {instead} or a pool of whole GPUs.",
        )
    elif spec.gpus > slot.per_node:
        across = " and raise `nodes`" if spec.backend is Backend.VLLM else ""
        report.error(
            "too-many-gpus",
            f"A pod runs on one node, and {pool.machine.type.name} has {slot.per_node} of the {spec.gpus} GPUs asked"
            f" for. Lower `gpus`{across}, or use an instance type with more.",
        )
    return not report.errors


def _check_gpu_memory(spec: TritonSpec, pool: PoolPlan, slot: Slot, report: Report) -> None:
    if spec.gpu_memory_gib is None:
        return
    mode = pool.sharing.mode
    # Time-slicing sets no limit, so there the pod's neighbours decide; the capacity check counts them.
    limit = slot.memory_gib if mode == "mps" else slot.device_memory_gib * spec.gpus
    if spec.gpu_memory_gib > limit:
        fix = {"mps": "Lower the pool's `replicas`", "mig": "Choose a larger profile"}
        if (wanted := math.ceil(spec.gpu_memory_gib / slot.device_memory_gib)) <= pool.machine.type.gpu_count:
            fix["whole"] = f"Set `gpus: {wanted}`"
        report.error(
            "gpu-memory-too-large",
            f"Each pod needs {spec.gpu_memory_gib:g} GiB of GPU memory, and gets {limit:.1f} GiB on pool {pool.name}."
            f" {fix.get(mode, 'Shrink the model')}, or use a GPU with more memory.",
        )


def _shared_memory_mib(spec: TritonSpec, pool: PoolPlan, memory: int, report: Report) -> int | None:
    if pool.sharing.mode == "mps":
        if spec.shared_memory:
            report.error(
                "shared-memory-on-mps",
                "Under MPS a pod uses the MPS daemon's /dev/shm, and a volume of its own would hide it."
                " Remove `sharedMemory`.",
            )
        return None
    size = memory_mib(spec.shared_memory) if spec.shared_memory else memory // 2
    if size >= memory:
        report.error(
            "shared-memory-too-large",
            f"/dev/shm counts towards the pod's {memory}Mi of memory. Lower `sharedMemory`, or raise `memory`.",
        )
    return max(1, size)
