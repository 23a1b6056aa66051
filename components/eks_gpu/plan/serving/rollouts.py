"""Whether the services of one pool fit it together, and how each can roll in the room that is left."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from eks_gpu.core.findings import Report
from eks_gpu.plan.pools.advice import IMAGES_GIB
from eks_gpu.plan.pools.pool import PoolPlan
from eks_gpu.plan.serving.pod_disk import node_disk_mib
from eks_gpu.plan.serving.pod_resources import PodResources
from eks_gpu.spec.pool import MAX_NODES
from eks_gpu.spec.triton import TritonSpec

Amounts = dict[str, int]

_CPU, _MEMORY, _DISK, _PODS = "millicores of CPU", "MiB of memory", "MiB of disk", "pod addresses"


@dataclass(frozen=True)
class Tenant:
    name: str
    spec: TritonSpec
    pod: PodResources

    @property
    def most_pods(self) -> int:
        return self.spec.most_pods

    @property
    def place(self) -> tuple[str, str]:
        """Where its want of room is reported: at a key that the user wrote."""
        if self.spec.spans_nodes and self.spec.replicas.max <= 1:
            return self.name, "nodes"
        return self.name, "replicas" if "replicas" in self.spec.model_fields_set else "pool"

    @property
    def needs(self) -> Amounts:
        pod = self.pod
        return {
            f"slots of {pod.slot.resource}": pod.slots,
            _CPU: pod.cpu_millis,
            _MEMORY: pod.memory_mib,
            _DISK: pod.disk_mib,
            _PODS: 1,
        }


@dataclass(frozen=True)
class Rollout:
    max_surge: int
    max_unavailable: int | str


_NEW_POD_FIRST = Rollout(max_surge=1, max_unavailable=0)
_OLD_POD_FIRST = Rollout(max_surge=0, max_unavailable=1)


def plan_rollouts(pool: PoolPlan, tenants: Sequence[Tenant], report: Report) -> dict[str, Rollout]:
    """The report is at `triton`. A pool that is asked for too much gives no rollouts."""
    if not _totals_fit(pool, tenants, report):
        return {}
    peak = {tenant.name: tenant.most_pods for tenant in tenants}
    if not _packs(pool, tenants, peak):
        report.at(*max(tenants, key=lambda tenant: tenant.pod.slots).place).warn(
            "tight-packing",
            f"At their maximum, the pods of {_names(tenants)} add up to less than pool {pool.name} has, but may not"
            " divide among its nodes. Raise the pool's nodes.max, or make the pods' sizes multiples of each other.",
        )
    if pool.sharing.mode != "mps" and pool.sharing.replicas > 1:
        _check_time_sliced_memory(pool, tenants, report)
    return {tenant.name: _rollout(pool, tenant, tenants, report.at(*tenant.place)) for tenant in tenants}


def _node(pool: PoolPlan) -> Amounts:
    return {
        **{f"slots of {slot.resource}": slot.per_node for slot in pool.sharing.slots},
        _CPU: pool.machine.workload_cpu_millis,
        _MEMORY: pool.machine.workload_memory_mib,
        _DISK: node_disk_mib(pool),
        _PODS: pool.machine.workload_pods,
    }


def _totals_fit(pool: PoolPlan, tenants: Sequence[Tenant], report: Report) -> bool:
    """Refuses only what no placement could hold, and names the demand that takes the most nodes."""
    demands = list(_demands(pool, tenants))
    nodes, users, problem, kind = max(demands, key=lambda demand: demand[0])
    if nodes <= pool.max_nodes:
        return True
    more = f"raise the pool's nodes.max to {nodes} or more" if nodes <= MAX_NODES else "use larger nodes"
    if kind == _DISK and pool.scratch_gib == pool.spec.disk_gib:  # disk is far cheaper than nodes
        pods = -(-sum(tenant.most_pods for tenant in tenants) // max(1, pool.max_nodes))
        gib = math.ceil(pods * max(tenant.pod.disk_mib for tenant in tenants) / 1024) + IMAGES_GIB
        if all(count <= pool.max_nodes for count, _, _, other in demands if other != _DISK):
            more = f"raise the pool's diskGib to {gib}"
    for tenant in users:
        report.at(*tenant.place).error(
            "pool-too-small",
            f"Pool {pool.name} cannot hold its services with nodes.max at {pool.max_nodes}: {problem}."
            f" Ask for less, or {more}.",
        )
    return False


def _demands(pool: PoolPlan, tenants: Sequence[Tenant]) -> Iterator[tuple[int, list[Tenant], str, str]]:
    """The fewest nodes, who asks, why, and of what. A node has amount // n places for pods of n or more."""
    for kind, per_node in _node(pool).items():
        users = [tenant for tenant in tenants if kind in tenant.needs and tenant.spec.replicas.max]
        asked = sum(tenant.needs[kind] * tenant.most_pods for tenant in users)
        parts = ", ".join(f"{t.name} {t.needs[kind] * t.most_pods}" for t in users)
        problem = f"{asked} {kind} are asked for at most ({parts}), and each node has {per_node}"
        yield _nodes_for(asked, per_node), users, problem, kind
        for size in sorted({tenant.needs[kind] for tenant in users}):
            large = [tenant for tenant in users if tenant.needs[kind] >= size]
            pods, places = sum(tenant.most_pods for tenant in large), per_node // size
            problem = f"{pods} pods of {_names(large)} need {size} {kind} each, and a node holds {places} of them"
            yield _nodes_for(pods, places), large, problem, kind


def _nodes_for(amount: int, per_node: int) -> int:
    return -(-amount // per_node) if per_node > 0 else (MAX_NODES + 1) * bool(amount)


def _packs(pool: PoolPlan, tenants: Sequence[Tenant], pods: Mapping[str, int]) -> bool:
    """Fills one node after another, largest pods first."""
    node, waiting = _node(pool), dict(pods)
    needs = {tenant.name: tenant.needs for tenant in tenants}
    order = sorted(needs, key=lambda name: (min(node[kind] // size for kind, size in needs[name].items()), name))
    for _ in range(pool.max_nodes):
        free = dict(node)
        order = [name for name in order if waiting[name]]
        for name in order:
            placed = min(waiting[name], *(free[kind] // size for kind, size in needs[name].items()))
            waiting[name] -= placed
            for kind, size in needs[name].items():
                free[kind] -= placed * size
    return not any(waiting.values())


def _rollout(pool: PoolPlan, tenant: Tenant, tenants: Sequence[Tenant], report: Report) -> Rollout:
    replicas = tenant.spec.replicas
    one_more = {tenant.name: tenant.most_pods + tenant.spec.nodes}
    if replicas.max == 0 or _packs(pool, tenants, {t.name: t.most_pods for t in tenants} | one_more):
        return _NEW_POD_FIRST
    if tenant.spec.spans_nodes:
        return _old_group_first(pool, tenant, report)
    if replicas.scales:
        # Kubernetes rounds this down: no pod goes first while there are few, and one does when the pool is full.
        return Rollout(max_surge=1, max_unavailable=f"{math.ceil(100 / replicas.max)}%")
    if replicas.max > 1:
        return _OLD_POD_FIRST
    fix = f"Raise nodes.max of pool {pool.name} to {pool.max_nodes + 1}; the further node runs only when it is needed."
    if _packs(pool, tenants, {t.name: t.spec.replicas.min * t.spec.nodes for t in tenants} | one_more):
        report.warn(
            "update-may-wait",
            f"While the pool's other services are at their maximum, an update of {tenant.name} has no room for its"
            f" new pod, and waits. {fix}",
        )
        return _NEW_POD_FIRST
    report.warn(
        "update-has-gap",
        f"{tenant.name} has one pod and no room for a second, so an update stops it before its successor starts,"
        f" and a broken model leaves nothing serving. {fix}",
    )
    return _OLD_POD_FIRST


def _old_group_first(pool: PoolPlan, tenant: Tenant, report: Report) -> Rollout:
    """Pods are placed one by one, so a further group with too little room would hold nodes and never start."""
    if tenant.spec.replicas.min == 1:
        report.warn(
            "update-has-gap",
            f"Pool {pool.name} has no room for a further group of {tenant.name}, so an update may stop its only group"
            f" before the next starts. Raise the pool's nodes.max to {pool.max_nodes + tenant.spec.nodes}; the further"
            " nodes run only when they are needed.",
        )
    return _OLD_POD_FIRST


def _check_time_sliced_memory(pool: PoolPlan, tenants: Sequence[Tenant], report: Report) -> None:
    """Nothing limits a time slice's memory or chooses its neighbours, so the hungriest pods must fit one GPU."""
    ways = pool.sharing.replicas
    for slot in pool.sharing.slots:
        needs = {t.name: t.spec.gpu_memory_gib for t in tenants if t.pod.slot == slot and t.spec.gpu_memory_gib}
        counts = {tenant.name: min(ways, tenant.spec.replicas.max) for tenant in tenants}
        worst = sorted(((gib, name) for name, gib in needs.items() for _ in range(counts[name])), reverse=True)[:ways]
        total = sum(gib for gib, _ in worst)
        for name in sorted({name for gib, name in worst if gib > slot.memory_gib}):
            at = report.at(name, "gpuMemoryGib")
            if total > slot.device_memory_gib:
                pods = " + ".join(f"{gib:g} for {owner}" for gib, owner in worst)
                at.error(
                    "gpu-memory-oversold",
                    f"Pods that need {total:g} GiB ({pods}) can land on one GPU of pool {pool.name}, which has"
                    f" {slot.device_memory_gib:.1f} GiB, and time-slicing sets no memory limit."
                    " Lower the pool's `replicas`, or use a GPU with more memory.",
                )
            else:
                at.warn(
                    "gpu-memory-above-share",
                    f"{needs[name]:g} GiB is more than a slot's {slot.memory_gib:.1f} GiB share, so the further pod"
                    " of an update, or another workload, may find the GPU full. Lower the pool's `replicas`.",
                )


def _names(tenants: Sequence[Tenant]) -> str:
    return ", ".join(tenant.name for tenant in tenants)
