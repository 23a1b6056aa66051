"""What `pulumi up` will do to the nodes of a pool that Karpenter runs, or ran."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from eks_gpu.core import names
from eks_gpu.live.doctor.deployed import Deployed
from eks_gpu.live.doctor.edits import counted_nodes
from eks_gpu.live.doctor.karpenter_instances import node_pool_of, orphan, pool_of
from eks_gpu.live.doctor.stranding import check_stranding
from eks_gpu.live.doctor.way_in import connect
from eks_gpu.live.kube.api import items_at
from eks_gpu.live.results import Check, Result, UnansweredError
from eks_gpu.live.session import Answer, Aws
from eks_gpu.plan.platform import PlatformPlan
from eks_gpu.plan.pools.base import BasePoolPlan
from eks_gpu.plan.pools.karpenter import API_VERSIONS, DRAIN_MINUTES, KarpenterPool
from eks_gpu.spec.pool import TaintEffect

_EVICTION = f"The pods on them are evicted, and ended after {DRAIN_MINUTES} minutes whatever their disruption budgets."


def check_karpenter_pools(
    aws: Aws, plan: PlatformPlan, pools: Sequence[KarpenterPool], live: Deployed
) -> Iterator[Result]:
    try:
        node_pools = _running_node_pools(aws, live.cluster["name"])
    except UnansweredError as error:
        yield from _edits(plan, pools, live)
        yield Check("pods", "NodePools").unknown(f"{error} So their labels and taints were not compared.")
        return
    running = {one["metadata"]["name"] for one in node_pools}
    kept = [one for one in live.instances if node_pool_of(one) in running]
    yield from _edits(plan, pools, replace(live, instances=kept))
    yield from check_stranding(plan, Deployed(live.cluster, _as_groups(node_pools)))
    if running:  # with none, the search for leftovers finds these
        yield from (orphan(aws, one) for one in live.instances if one not in kept)


def _running_node_pools(aws: Aws, cluster: str) -> list[Answer]:
    path = f"/apis/{API_VERSIONS['NodePool']}/nodepools?labelSelector={names.POOL_LABEL}"
    return items_at(connect(aws, cluster), path)


def _edits(plan: PlatformPlan, pools: Sequence[KarpenterPool], live: Deployed) -> Iterator[Result]:
    """A NodePool's name changes with all that a node keeps for life, and each instance has that name as a tag."""
    planned, running = {one.pool.name: one for one in pools}, {pool_of(one) for one in live.instances}
    for name in sorted(running | planned.keys()):
        check = Check("edit", f"pool {name}")
        if name in planned:
            yield from _to_karpenter(check, planned[name], live)
        elif name in plan.all_pools:
            yield _replaced(_to_managed(check, plan.all_pools[name], len(live.instances_in(name))))
        else:
            size = counted_nodes(len(live.instances_in(name)))
            yield check.warning(f"It is not in the stack file, so its {size} will go.")


def _to_karpenter(check: Check, nodes: KarpenterPool, live: Deployed) -> Iterator[Result]:
    pool, staying = nodes.pool, len(live.instances_of(nodes.name))
    if pool.name in live.groups:
        size = live.group_size(pool.name)
        effect = f"Karpenter will take over, and its node group will be deleted with its {counted_nodes(size)}."
        if size and nodes.old_goes_first:
            effect += " They hold the reservation until then, so Karpenter finds no room in it."
        yield _replaced((check.warning if size else check.ok)(effect))
    elif going := len(live.instances_in(pool.name)) - staying:
        order = (
            "On a reservation the old one goes first, so the pool's pods will stop."
            if nodes.old_goes_first
            else "For a while both run, and count against your quota."
        )
        yield _replaced(check.warning(f"A new NodePool will replace its {counted_nodes(going)}. {_EVICTION} {order}"))
    elif staying > pool.max_nodes:
        result = check.warning(
            f"It has {counted_nodes(staying)}, and Karpenter ends no busy one for a maximum of {pool.max_nodes}. Scale"
            " down what runs there, or delete nodes with `kubectl delete node`."
        )
        yield replace(result, details={"replaced": False})
    elif staying:
        result = check.ok(f"Its NodePool stays. It has {counted_nodes(staying)}, and may have {pool.max_nodes}.")
        yield replace(result, details={"replaced": False})


def _to_managed(check: Check, pool: BasePoolPlan, size: int) -> Result:
    wait = f" Set `{pool.key}.nodes.min` to {min(size, pool.max_nodes)} for this `pulumi up`, or they wait for nodes."
    return check.warning(
        f"A node group that starts with {pool.min_nodes} will replace Karpenter's {counted_nodes(size)}. {_EVICTION}"
        + (wait if pool.min_nodes < min(size, pool.max_nodes) else "")
    )


def _replaced(result: Result) -> Result:
    return replace(result, details={"replaced": True})


def _as_groups(node_pools: Sequence[Answer]) -> dict[str | None, Answer]:
    """Each pool's newest NodePool, with its labels and taints as EKS gives a node group's."""
    groups: dict[str | None, Answer] = {}
    for one in sorted(node_pools, key=lambda one: one["metadata"]["creationTimestamp"]):
        template = one["spec"]["template"]
        taints = [
            {**taint, "effect": TaintEffect(taint["effect"]).name} for taint in template["spec"].get("taints", ())
        ]
        groups[one["metadata"]["labels"][names.POOL_LABEL]] = {
            "labels": template.get("metadata", {}).get("labels", {}),
            "taints": taints,
        }
    return groups
