"""Each team's quotas: of slots, pool by pool, and of what all pools share.

Only `cpu` and `memory` bound the number of a team's pods. So where there are teams, the monitoring servers have a
system priority, and a team's pods give way to them.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from eks_gpu.core import names
from eks_gpu.core.findings import Report
from eks_gpu.core.spelling import did_you_mean, nearest
from eks_gpu.hardware.mig import canonical_name
from eks_gpu.plan.addons import platform_namespaces
from eks_gpu.plan.pools.cpu_pool import CpuPoolPlan
from eks_gpu.plan.pools.pool import PoolPlan
from eks_gpu.plan.roles import check_policies
from eks_gpu.spec.cluster import Allowance, TeamSpec
from eks_gpu.spec.pool import Taint
from eks_gpu.spec.quantities import cpu_millis, memory_mib

SHARED_QUOTA = "cpu-memory-disk"
SERVICE_ACCOUNT = "eks-gpu-team"  # of a team with `policies`
UNQUEUED_SUFFIX = ".unqueued"
_DEFAULT_REQUESTS = {"cpu": "10m", "memory": "32Mi"}


def pool_quota(pool: str | None) -> str:
    """The name of a pool's ResourceQuota, or of the one for all pools."""
    return "gpu-slots" if pool is None else f"gpu-slots-{pool}"


def queued_priority_class(pool: str) -> str:
    """Lets a quota count the pods that Kueue can take back apart from the others. No pool's name has a dot."""
    return f"{names.pool_priority_class(pool)}.queued"


@dataclass(frozen=True)
class SlotQuota:
    name: str
    slots: Mapping[str, int]
    classes: Sequence[str] = ()  # it counts only the pods of these priority classes
    inverted: bool = False  # or only the others


@dataclass(frozen=True)
class TeamPlan:
    namespace: str
    slots: Mapping[str, Mapping[str, int]]  # by pool, then by resource
    shared: Mapping[str, str]  # the most of cpu, memory and storage that it may request
    allowed: frozenset[Allowance]
    cpu_pools: Mapping[str, Sequence[Taint]] = field(default_factory=dict)  # its own, each with its taints
    closed_cpu_pools: Sequence[str] = ()  # the stack's others
    policies: Sequence[str] = ()
    has_queue: bool = False
    borrowable: Mapping[str, Mapping[str, int]] = field(default_factory=dict)  # on top of `slots`, for queued jobs

    @property
    def default_requests(self) -> dict[str, str]:
        """A quota refuses a container that requests none of what it counts. A request neither throttles nor kills."""
        return {name: amount for name, amount in _DEFAULT_REQUESTS.items() if name in self.shared}

    @property
    def totals(self) -> dict[str, int]:
        totals: Counter[str] = Counter()
        for granted in self.slots.values():
            totals.update(granted)
        return dict(totals)

    @property
    def pools_to_tell_apart(self) -> list[str]:
        """A quota counts by resource name. These pools share one, so a priority class must tell them apart."""
        offered = Counter(resource for granted in self.slots.values() for resource in granted)
        return sorted(pool for pool, granted in self.slots.items() if any(offered[name] > 1 for name in granted))

    def most(self, pool: str) -> dict[str, int]:
        """Its own slots there, and those that it may borrow."""
        borrowed = self.borrowable.get(pool, {})
        return {resource: own + borrowed.get(resource, 0) for resource, own in self.slots.get(pool, {}).items()}

    @property
    def slot_quotas(self) -> list[SlotQuota]:
        """They leave room for all that Kueue may admit. What it cannot take back stays within the team's own slots."""
        apart = self.pools_to_tell_apart
        totals: Counter[str] = Counter({names.GPU_RESOURCE: 0})
        quotas = []
        for pool, own in self.slots.items():
            plain, queued = names.pool_priority_class(pool), queued_priority_class(pool)
            totals.update(self.most(pool))
            if pool in apart:
                classes = [plain, queued] if self.has_queue else [plain]
                quotas.append(SlotQuota(pool_quota(pool), self.most(pool), classes))
            if pool in self.borrowable:
                name = pool_quota(pool) + UNQUEUED_SUFFIX
                quotas.append(SlotQuota(name, own, [plain if pool in apart else queued], inverted=pool not in apart))
        return [SlotQuota(pool_quota(None), dict(totals)), *quotas]


def plan_teams(
    teams: Mapping[str, TeamSpec],
    pools: Mapping[str, PoolPlan | None],
    report: Report,
    *,
    cpu_pools: Mapping[str, CpuPoolPlan | None] | None = None,
    region: str | None = None,
    training: bool = False,
) -> dict[str, TeamPlan]:
    """A pool that is None was refused already."""
    plans, cpu_pools = {}, cpu_pools or {}
    for namespace, team in teams.items():
        if namespace == "default" or namespace.startswith("kube-") or namespace in platform_namespaces():
            report.at(namespace).error(
                "reserved-namespace", f"The namespace {namespace} belongs to the platform. Give the team another name."
            )
        slots = {}
        for name, grant in sorted(team.pools.items()):
            place = report.at(namespace, "pools", name)
            if name not in pools and name in cpu_pools:
                place.error("unknown-pool", f"{name} is a CPU pool, which has no slots. Write `cpuPools: [{name}]`.")
            elif name not in pools and name in TeamSpec.model_fields:
                place.error("unknown-pool", f"There is no pool {name}. Move this key up a level, beside `pools`.")
            elif name not in pools:
                fix = did_you_mean(nearest(name, pools), otherwise=f"The pools are {', '.join(pools)}.")
                place.error("unknown-pool", f"There is no pool {name}.{fix}")
            elif pool := pools[name]:
                slots[name] = _granted(pool, grant, place)
        own = _own_cpu_pools(team, cpu_pools, pools, report.at(namespace))
        if region:
            check_policies(team.policies, report.at(namespace, "policies"), region=region)
        plans[namespace] = TeamPlan(
            namespace,
            slots,
            _shared(team),
            frozenset(team.allow),
            cpu_pools={pool.name: pool.taints for pool in own},
            closed_cpu_pools=sorted(cpu_pools.keys() - team.cpu_pools),
            policies=team.policies,
            has_queue=training and bool(slots),
        )
    return {
        name: replace(plan, borrowable=_borrowable(plan, plans, pools)) if training and teams[name].borrow else plan
        for name, plan in plans.items()
    }


def _borrowable(
    team: TeamPlan, teams: Mapping[str, TeamPlan], pools: Mapping[str, PoolPlan | None]
) -> dict[str, dict[str, int]]:
    """The other teams' slots on its pools, as far as the nodes go."""
    found = {}
    for pool in filter(None, (pools[name] for name in team.slots)):
        grants = [one.slots[pool.name] for one in teams.values() if pool.name in one.slots]
        spare = {}
        for resource, own in team.slots[pool.name].items():
            room = pool.slots_per_node[resource] * pool.max_nodes
            spare[resource] = max(0, min(sum(grant[resource] for grant in grants), room) - own)
        if any(spare.values()):
            found[pool.name] = spare
    return found


def _own_cpu_pools(
    team: TeamSpec, cpu_pools: Mapping[str, CpuPoolPlan | None], gpu_pools: Mapping[str, object], report: Report
) -> list[CpuPoolPlan]:
    """`report` is at the team."""
    named = sorted(set(team.cpu_pools))
    for name in (name for name in named if name not in cpu_pools):
        if name in gpu_pools:
            fix = f" For a GPU pool, write the team's slots: `pools: {{{name}: 1}}`."
        else:
            others = f"The CPU pools are {', '.join(cpu_pools)}." if cpu_pools else "Add it under `eks-gpu:cpuPools`."
            fix = did_you_mean(nearest(name, cpu_pools), otherwise=others)
        report.at("cpuPools").error("unknown-pool", f"There is no CPU pool {name}.{fix}")
    own = [pool for name in named if (pool := cpu_pools.get(name))]
    if own and len(own) == len(named) and not team.pools:
        _check_size(team, own, report)
    return own


def _check_size(team: TeamSpec, pools: Sequence[CpuPoolPlan], report: Report) -> None:
    """By the types' full size, since that is what people add up."""
    vcpus = sum(pool.max_nodes * max(type_.vcpus for type_ in pool.machine.types) for pool in pools)
    mib = sum(pool.max_nodes * max(type_.memory_mib for type_ in pool.machine.types) for pool in pools)
    effect = "at most, so the rest could only run on the system nodes. Lower the quota, or grow a pool."
    if team.cpu and cpu_millis(team.cpu) > vcpus * 1000:
        report.at("cpu").warn("quota-size", f"The team's pools have {vcpus} vCPUs {effect}")
    if team.memory and memory_mib(team.memory) > mib:
        report.at("memory").warn("quota-size", f"The team's pools have {mib / 1024:g} GiB {effect}")


def _shared(team: TeamSpec) -> dict[str, str]:
    return {
        **({"cpu": _cores(cpu_millis(team.cpu))} if team.cpu else {}),
        **({"memory": _bytes(memory_mib(team.memory))} if team.memory else {}),
        "storage": _bytes(team.disk_gib * 1024),
    }


def _cores(millis: int) -> str:
    """As the API server would write it back, or a refresh would show a change."""
    return f"{millis}m" if millis % 1000 else str(millis // 1000)


def _bytes(mib: int) -> str:
    for unit in ("Mi", "Gi", "Ti"):
        if mib % 1024:
            return f"{mib}{unit}"
        mib //= 1024
    return f"{mib}Pi" if mib else "0"


def _granted(pool: PoolPlan, grant: int | Mapping[str, int], report: Report) -> dict[str, int]:
    by_profile = {slot.profile: slot for slot in pool.sharing.slots if slot.profile}
    if isinstance(grant, int):
        # Slots of different sizes do not add up, so one number buys the smallest.
        smallest = min(pool.sharing.slots, key=lambda slot: slot.memory_gib)
        asked = {smallest.resource: grant}
        if len(by_profile) > 1:
            report.warn(
                "quota-profile",
                f"One number grants the pool's smallest profile, {smallest.profile}. To grant others, write slots by"
                f" profile: {{{smallest.profile}: {grant}}}.",
            )
    else:
        asked = {}
        for profile, count in grant.items():
            if slot := by_profile.get(canonical_name(profile) or profile):
                asked[slot.resource] = count
            else:
                fix = f"It has {', '.join(by_profile)}." if by_profile else "It has no MIG: write one number."
                report.error("unknown-profile", f"The pool {pool.name} has no profile {profile}. {fix}")
    for resource, count in asked.items():
        if count > (most := pool.slots_per_node[resource] * pool.max_nodes):
            report.warn(
                "quota-size", f"The pool offers {most} of {resource} at most. Lower the quota, or grow the pool."
            )
    return {resource: asked.get(resource, 0) for resource in pool.slots_per_node}
