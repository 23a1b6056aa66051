"""The machines of a CPU pool, and how much of each is left for workloads."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from pydantic.alias_generators import to_camel

from eks_gpu.core.findings import Report
from eks_gpu.core.spelling import did_you_mean, nearest, quoted
from eks_gpu.hardware import catalog, kubelet, prices
from eks_gpu.hardware.cpu_types import CpuType, cpu_type, cpu_type_names
from eks_gpu.spec.cpu_hardware import CpuHardwareSpec
from eks_gpu.spec.pool import CpuPoolSpec, Market

# The CNI, kube-proxy, the Pod Identity agent, the EBS driver, node-exporter and node feature discovery.
_DAEMONS = 6
_DAEMON_CPU_MILLIS = 200  # allowances, like a GPU node's
_DAEMON_MEMORY_MIB = 512
_NEEDED_FOR_NEW_TYPE = ("vcpus", "memory_gib", "architecture")
_OTHER_ACCELERATORS = re.compile(r"(inf|trn|dl|f|vt)\d|g4ad")


@dataclass(frozen=True)
class CpuMachine:
    """The limits are those of the smallest type, and the price is that of the dearest."""

    type: CpuType
    fallbacks: tuple[CpuType, ...]
    prices: Mapping[str, float | None]  # for an hour, by type

    @property
    def types(self) -> tuple[CpuType, ...]:
        return (self.type, *self.fallbacks)

    @property
    def max_pods(self) -> int:
        return min(map(kubelet.max_pods, self.types))

    @property
    def hourly_usd(self) -> float | None:
        known = [price for price in self.prices.values() if price is not None]
        return max(known) if len(known) == len(self.prices) else None

    @property
    def workload_cpu(self) -> float:
        """Rounded down to a tenth, as is the memory."""
        return (min(map(kubelet.allocatable_cpu_millis, self.types)) - _DAEMON_CPU_MILLIS) // 100 / 10

    @property
    def workload_memory_gib(self) -> float:
        return (min(map(kubelet.allocatable_memory_mib, self.types)) - _DAEMON_MEMORY_MIB) * 10 // 1024 / 10


def plan_cpu_machine(pool: CpuPoolSpec, report: Report) -> CpuMachine | None:
    """`report` is at the pool."""
    hardware = pool.hardware or CpuHardwareSpec()
    primary = _described(pool.instance_type, hardware, report)
    fallbacks = _fallbacks(pool, primary, report.at("fallbackTypes"))
    if primary is None:
        return None
    for type_ in (primary, *fallbacks):
        if Market.SPOT in pool.markets and not type_.sold_as_spot:
            report.at("capacity").error(
                "capacity-not-sold", f"EC2 does not sell {type_.name} as spot. Remove `capacity`, or use another type."
            )
    own = {primary.name: hardware.hourly_usd or prices.hourly_usd(primary.name)}
    others = {type_.name: prices.hourly_usd(type_.name) or hardware.hourly_usd for type_ in fallbacks}
    return CpuMachine(primary, fallbacks, own | others)


def _described(name: str, hardware: CpuHardwareSpec, report: Report) -> CpuType | None:
    is_new = not (cpu_type(name) or _is_of_a_gpu_family(name)) and re.fullmatch(r"[a-z][a-z0-9-]*\.[a-z0-9-]+", name)
    if not (is_new and hardware.model_fields_set):
        base = _listed(name, report.at("instanceType"))
    elif missing := [to_camel(field) for field in _NEEDED_FOR_NEW_TYPE if getattr(hardware, field) is None]:
        report.at("hardware").error(
            "hardware-incomplete",
            f"{quoted(name)} is not in the catalog, so `hardware` must describe it.{_type_hint(name)} If the name is"
            f" right, add {', '.join(missing)}.",
        )
        return None
    else:
        base = CpuType(name, vcpus=0, memory_mib=0, card0_max_interfaces=4, ipv4_per_interface=15)
    if base is None:
        return None
    type_ = base._replace(
        vcpus=hardware.vcpus or base.vcpus,
        memory_mib=round(hardware.memory_gib * 1024) if hardware.memory_gib else base.memory_mib,
        architecture=hardware.architecture.value if hardware.architecture else base.architecture,
    )
    if not is_new and type_.architecture != base.architecture:
        report.at("hardware", "architecture").error(
            "conflicting-keys", f"{name} is {base.architecture}, and would not boot another image. Remove this key."
        )
    return type_ if _has_room(type_, report.at("instanceType")) else None


def _listed(name: str, report: Report) -> CpuType | None:
    type_ = cpu_type(name)
    if _is_of_a_gpu_family(name):
        report.error(
            "has-gpu",
            f"{quoted(name)} is of a GPU family, and a CPU pool's image has no driver. Move the pool under `gpuPools`,"
            " or use a type such as m7i.xlarge.",
        )
    elif type_ is None:
        report.error(
            "unknown-instance-type",
            f"{quoted(name)} is not in the catalog.{_type_hint(name)} Describe a newer type with the pool's `hardware`"
            " key.",
        )
    elif type_.architecture.endswith("_mac"):
        report.error("unusable-instance-type", "EKS has no image for a Mac. Use a type such as m7g.xlarge.")
    else:
        if _OTHER_ACCELERATORS.match(name):
            report.warn(
                "unused-accelerator",
                f"A CPU pool's image has no driver for the accelerator in {name}, which you would pay for all the same."
                " Use a type such as m7i.xlarge.",
            )
        return type_
    return None


def _has_room(type_: CpuType, report: Report) -> bool:
    has_memory = kubelet.allocatable_memory_mib(type_) > _DAEMON_MEMORY_MIB
    if has_memory and kubelet.max_pods(type_) > _DAEMONS:
        return True
    report.error(
        "node-too-small",
        f"The {_DAEMONS} daemons of every node would leave {type_.name} no {'place' if has_memory else 'memory'} for"
        " another pod. Use a larger size.",
    )
    return False


def _fallbacks(pool: CpuPoolSpec, primary: CpuType | None, report: Report) -> tuple[CpuType, ...]:
    accepted = []
    for index, name in enumerate(pool.fallback_types):
        here = report.at(index)
        if name in (pool.instance_type, *pool.fallback_types[:index]):
            here.warn("fallback-repeated", f"The pool already has {quoted(name)}. Remove the repeat.")
        elif (fallback := _listed(name, here)) and primary and _has_room(fallback, here):
            _check_alike(primary, fallback, here, sizes_matter=not pool.uses_karpenter)
            accepted.append(fallback)
    return tuple(accepted)


def _check_alike(primary: CpuType, fallback: CpuType, report: Report, *, sizes_matter: bool) -> None:
    if fallback.architecture != primary.architecture:
        report.error(
            "fallback-differs",
            f"{fallback.name} is {fallback.architecture} and {primary.name} is not, but a pool has one image. Give"
            f" {fallback.name} a pool of its own.",
        )
    elif sizes_matter and (fallback.vcpus < primary.vcpus or fallback.memory_mib < primary.memory_mib):
        report.warn(
            "fallback-smaller",
            f"{fallback.name} is smaller than {primary.name}, but the autoscaler takes a pool's nodes to be alike, so"
            f" it may start one that the waiting pod does not fit. Use types with {primary.vcpus} vCPUs and"
            f" {primary.memory_mib / 1024:g} GiB.",
        )


def _is_of_a_gpu_family(name: str) -> bool:
    return name.partition(".")[0] in {type_.family for type_ in catalog.instance_types().values()}


def _type_hint(name: str) -> str:
    names, family = cpu_type_names(), name.partition(".")[0]
    sizes = [each for each in names if each.partition(".")[0] == family]
    return did_you_mean(nearest(name, sizes or names, cutoff=0.3 if sizes else 0.8))
