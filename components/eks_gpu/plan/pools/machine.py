"""The machines of a pool, and how much of each is left for workloads."""

from dataclasses import dataclass, replace
from itertools import product

from eks_gpu.core.findings import Report
from eks_gpu.hardware import InstanceType, catalog, efa, kubelet
from eks_gpu.plan.addons import ADDONS
from eks_gpu.plan.addons.addon import Daemon
from eks_gpu.plan.pools.instance_type import describe_type, find_type
from eks_gpu.spec.pool import GpuPoolSpec

# EKS's own DaemonSets: the CNI, kube-proxy and the Pod Identity agent on the host's network, and the EBS driver.
_EKS_DAEMONS = (*[Daemon(host_network=True)] * 3, Daemon())
# Allowances: most of these request nothing, but they need it all the same.
_DAEMON_CPU_MILLIS = 300
_DAEMON_MEMORY_MIB = 1024


@dataclass(frozen=True)
class Machine:
    """The limits are those of the smallest type, and the price is that of the dearest."""

    type: InstanceType
    fallbacks: tuple[InstanceType, ...]
    hourly_usd: float | None
    max_pods: int
    huge_pages_mib: int
    workload_cpu_millis: int
    workload_memory_mib: int
    workload_pods: int


def plan_machine(pool: GpuPoolSpec, report: Report, *, region: str | None = None) -> Machine | None:
    """None only where the pool's own type is unknown or unusable, so that its other keys can still be checked."""
    if pool.hardware:
        primary = describe_type(pool.instance_type, pool.hardware, report)
    else:
        primary = find_type(pool.instance_type, report.at("instanceType"))
    fallbacks = _fallbacks(pool, primary, report.at("fallbackTypes"))
    if primary is None:
        return None
    if pool.hardware and pool.hardware.hourly_usd:
        fallbacks = tuple(replace(each, hourly_usd=each.hourly_usd or primary.hourly_usd) for each in fallbacks)

    _check_driver(pool, primary, report)
    _check_capacity(pool, (primary, *fallbacks), report.at("capacity"))
    if pool.fabric:
        _check_fabric(primary, fallbacks, report)
    if region:
        _check_region(primary, region, report.at("instanceType"))
        for fallback in fallbacks:
            _check_region(fallback, region, report.at("fallbackTypes"))
    machine = machine_of(primary, *fallbacks, with_efa=bool(pool.fabric and primary.efa_cards))
    if not (machine.workload_pods and machine.workload_memory_mib):
        lacks = "memory" if machine.workload_pods else "pod addresses"
        report.at("hardware").error(
            "node-too-small",
            f"As described, {primary.name} has no {lacks} left for workloads after the system's share."
            " Check `memoryGib`, `networkInterfaces` and `ipv4PerInterface`.",
        )
    return machine


def machine_of(primary: InstanceType, *fallbacks: InstanceType, with_efa: bool = False) -> Machine:
    types = (primary, *fallbacks)
    known_prices = [each.hourly_usd for each in types if each.hourly_usd is not None]
    huge_pages_mib = efa.HUGE_PAGES_MIB if with_efa else 0
    memory_mib = min(map(kubelet.allocatable_memory_mib, types)) - huge_pages_mib - _DAEMON_MEMORY_MIB
    return Machine(
        type=primary,
        fallbacks=fallbacks,
        hourly_usd=max(known_prices) if len(known_prices) == len(types) else None,
        max_pods=min(map(kubelet.max_pods, types)),
        huge_pages_mib=huge_pages_mib,
        workload_cpu_millis=min(map(kubelet.allocatable_cpu_millis, types)) - _DAEMON_CPU_MILLIS,
        workload_memory_mib=max(memory_mib, 0),
        workload_pods=min(workload_pods(each, efa=with_efa) for each in types),
    )


def workload_pods(instance_type: InstanceType, *, efa: bool) -> int:
    """How many pods fit beside the DaemonSets: each needs a place under the kubelet's limit, and an address."""
    on_host = sum(daemon.host_network for daemon in _daemons(efa=efa))
    places = kubelet.max_pods(instance_type) - on_host
    return max(min(places, kubelet.pod_addresses(instance_type, efa=efa)) - addressed_daemons(efa=efa), 0)


def addressed_daemons(*, efa: bool) -> int:
    return sum(not daemon.host_network for daemon in _daemons(efa=efa))


def _daemons(*, efa: bool) -> list[Daemon]:
    return [*_EKS_DAEMONS, *(daemon for addon in ADDONS for daemon in addon.daemons if efa or not daemon.efa_only)]


def _fallbacks(pool: GpuPoolSpec, primary: InstanceType | None, report: Report) -> tuple[InstanceType, ...]:
    accepted = []
    for index, name in enumerate(pool.fallback_types):
        if name in (pool.instance_type, *pool.fallback_types[:index]):
            report.at(index).warn(
                "fallback-repeated",
                f"The pool already has {name[:60]!r}. Remove the repeat."
                " Like any edit of the types, that can replace a deployed node group.",
            )
        elif (fallback := find_type(name, report.at(index))) and primary:
            if _interchangeable(primary, fallback):
                accepted.append(fallback)
            else:
                report.at(index).error("fallback-differs", _why_no_fallback(primary, fallback))
    return tuple(accepted)


def _interchangeable(one: InstanceType, other: InstanceType) -> bool:
    return (one.gpu, one.gpu_count, one.architecture) == (other.gpu, other.gpu_count, other.architecture)


def _why_no_fallback(primary: InstanceType, fallback: InstanceType) -> str:
    if primary.gpu != fallback.gpu:
        difference = (
            f"{fallback.name} has the {fallback.gpu.name} GPU and {primary.name} the {primary.gpu.name}. A slot's"
            " memory would vary by node, and a TensorRT engine built for one GPU does not load on the other."
        )
    elif primary.gpu_count != fallback.gpu_count:
        difference = (
            f"The GPU count is {fallback.gpu_count} on {fallback.name} and {primary.gpu_count} on {primary.name}, but"
            " the autoscaler takes every node of a pool to have the same slots."
        )
    else:
        difference = f"{fallback.name} is {fallback.architecture} and {primary.name} is not, but a pool has one image."
    alike = [
        each.name for each in catalog.usable_types() if _interchangeable(primary, each) and each.name != primary.name
    ]
    fix = f"Choose from {', '.join(alike)}, or give" if alike else "Give"
    return f"{difference} {fix} {fallback.name} a pool of its own."


def _check_driver(pool: GpuPoolSpec, primary: InstanceType, report: Report) -> None:
    gpu = primary.gpu
    if pool.ami_release and gpu.first_ami_date and pool.ami_release.rpartition("-")[2] < gpu.first_ami_date:
        report.at("amiRelease").error(
            "ami-too-old",
            f"This release has no driver for the {gpu.name} in {primary.name}, so nodes would offer no GPU."
            f" Use a release of {gpu.first_ami_date} or later, or remove `amiRelease`.",
        )
    if not gpu.runs_current_cuda:
        report.at("instanceType").warn(
            "old-gpu",
            f"CUDA 13 and current Triton images do not support the {gpu.name} in {primary.name}."
            " Run images built on CUDA 12, or use a newer type; `eks-gpu gpus` lists them.",
        )


def _check_capacity(pool: GpuPoolSpec, types: tuple[InstanceType, ...], report: Report) -> None:
    kinds = dict.fromkeys("capacity-block" if one.capacity_block else one.market.value for one in pool.capacities)
    for wanted, each in product(kinds, types):
        if wanted not in each.usage_classes:
            families = dict.fromkeys(other.family for other in catalog.usable_types() if wanted in other.usage_classes)
            report.error(
                "capacity-not-sold",
                f"EC2 does not sell {each.name} as {'a Capacity Block' if wanted == 'capacity-block' else wanted}, only"
                f" as {' or '.join(each.usage_classes)}. Change `capacity`, or use one of {', '.join(families)}.",
            )


def _check_fabric(primary: InstanceType, fallbacks: tuple[InstanceType, ...], report: Report) -> None:
    if not primary.efa_cards:
        report.at("fabric").error("no-efa", f"{primary.name} has no EFA. {_how_to_get_efa(primary)}")
        return
    for fallback in fallbacks:
        if fallback.efa_cards != primary.efa_cards:
            report.at("fallbackTypes").error(
                "fallback-efa-differs",
                f"The number of EFA cards is {len(fallback.efa_cards)} on {fallback.name} and {len(primary.efa_cards)}"
                f" on {primary.name}, but a pool's nodes all get the same interfaces. Remove {fallback.name}.",
            )


def _how_to_get_efa(instance_type: InstanceType) -> str:
    if not instance_type.regions:
        return "List its EFA cards in `hardware.efaCards`, or remove `fabric`."
    with_efa = [each for each in catalog.usable_types() if each.efa_cards]
    if larger := [each.name for each in with_efa if each.family == instance_type.family]:
        return f"The smallest size that has it is {larger[0]}. Use that, or remove `fabric`."
    return "No size of its family has. Remove `fabric`, or use a type from `eks-gpu gpus --efa`."


def _check_region(instance_type: InstanceType, region: str, report: Report) -> None:
    # Only a warning: AWS adds offerings more often than the catalog is regenerated.
    if instance_type.offered_in(region) is False:
        area = region.partition("-")[0]
        nearest = sorted(instance_type.regions, key=lambda other: not other.startswith(area))[:4]
        report.warn(
            "not-in-region",
            f"The catalog does not list {instance_type.name} in {region}, so its nodes may never start. It is offered"
            f" in {', '.join(nearest)}. `eks-gpu gpus --region {region}` lists others; `eks-gpu doctor` asks AWS.",
        )
