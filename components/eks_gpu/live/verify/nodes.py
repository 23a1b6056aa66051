"""Each node's slots, EFA devices, MIG state, or type and taints, against its pool's plan."""

from collections.abc import Iterator, Mapping, Sequence

from kubernetes.utils import parse_quantity

from eks_gpu.core import names
from eks_gpu.core.versions import GPU_OPERATOR
from eks_gpu.live.kube.api import Object, condition, holds, labels_of, name_of
from eks_gpu.live.results import Check, Result
from eks_gpu.plan.platform import PlatformPlan
from eks_gpu.plan.pools.cpu_pool import CpuPoolPlan
from eks_gpu.plan.pools.pool import PoolPlan


def nodes_of(pool: str, nodes: Sequence[Object]) -> list[Object]:
    return [node for node in nodes if labels_of(node).get(names.POOL_LABEL) == pool]


def check_nodes(plan: PlatformPlan, nodes: Sequence[Object]) -> Iterator[Result]:
    system = [node for node in nodes if labels_of(node).get(names.ROLE_LABEL) == "system"]
    if plan.cluster.system:
        yield from _count(Check("nodes", "system"), system, plan.cluster.system.min_nodes)
    for name, pool in plan.pools.items():
        check, members = Check("nodes", f"pool {name}"), nodes_of(name, nodes)
        if not members and not pool.min_nodes:
            yield check.skipped("It has no node now, so its slots and devices were not seen.")
            continue
        yield from _count(check, members, pool.min_nodes)
        for node in (node for node in members if holds(node, "Ready")):
            yield from _node(pool, node)
    for name, cpu_pool in plan.cpu_pools.items():
        check, members = Check("nodes", f"pool {name}"), nodes_of(name, nodes)
        if members or cpu_pool.min_nodes:
            yield from _count(check, members, cpu_pool.min_nodes)
            yield from filter(None, (_cpu_node_fault(cpu_pool, node) for node in members))
        else:
            yield check.skipped("It has no node now.")
    live = {labels_of(node).get(names.POOL_LABEL) for node in nodes}
    for name in sorted(filter(None, live - plan.all_pools.keys())):
        yield Check("nodes", f"pool {name}").failed("It has nodes, but is not in the stack file. Run `pulumi up`.")


def _count(check: Check, nodes: Sequence[Object], minimum: int) -> Iterator[Result]:
    unready = [node for node in nodes if not holds(node, "Ready")]
    for node in unready:
        cause = condition(node, "Ready").get("message") or "its kubelet gives no reason"
        yield check.failed(f"{name_of(node)} is not Ready: {cause}.", f"kubectl describe node {name_of(node)}")
    if len(nodes) < minimum:
        yield check.failed(
            f"It has {len(nodes)} of at least {minimum} nodes. `eks-gpu doctor` shows quotas and EKS's reason."
        )
    elif not unready:
        yield check.ok(f"{len(nodes)} Ready, with a minimum of {minimum}.")


def _cpu_node_fault(pool: CpuPoolPlan, node: Object) -> Result | None:
    check, type_ = Check("nodes", name_of(node)), labels_of(node).get("node.kubernetes.io/instance-type")
    if type_ not in pool.identity.types and pool.spec.uses_karpenter:
        return check.warning(f"It is a {type_}, which the pool no longer lists. Karpenter keeps it while it is busy.")
    if type_ not in pool.identity.types:
        return check.failed(f"It is a {type_}, and the plan is {pool.spec.instance_type}. Run `pulumi up`.")
    present = {(taint["key"], taint.get("value"), taint["effect"]) for taint in node["spec"].get("taints", [])}
    if lost := [one for one in pool.taints if (one.key, one.value, one.effect.value) not in present]:
        taints = " ".join(f"{one.key}={one.value}:{one.effect.value}" for one in lost)
        return check.failed(
            f"It lacks {taints}, so other pods can land on it. Run `pulumi up`, or else:",
            f"kubectl taint --overwrite node {name_of(node)} {taints}",
        )
    return None


def _node(pool: PoolPlan, node: Object) -> Iterator[Result]:
    name, amounts = name_of(node), node["status"].get("allocatable", {})
    offered = {key: int(parse_quantity(amount)) for key, amount in amounts.items()}  # type: ignore[no-untyped-call]
    if pool.sharing.mode == "mig":
        yield _mig(pool, node)
    # A resource that a node once offered stays listed, at 0.
    slots = {key: count for key, count in offered.items() if key.startswith("nvidia.com/") and count}
    check = Check("slots", name)
    if slots == pool.slots_per_node:
        yield check.ok(f"{_listed(slots)}.")
    else:
        stale = labels_of(node).get(names.DEVICE_PLUGIN_CONFIG_LABEL) != pool.labels[names.DEVICE_PLUGIN_CONFIG_LABEL]
        yield check.failed(
            f"It offers {_listed(slots)}, and the plan is {_listed(pool.slots_per_node)}. "
            + ("It has another `sharing` than the stack file: run `pulumi up`." if stale else "See its device plugin:"),
            *([] if stale else [_pods_on(name)]),
        )
    check, devices = Check("efa", name), offered.get(names.EFA_RESOURCE, 0)
    if devices != pool.efa_per_node:
        yield check.failed(f"It offers {devices} EFA devices, and the plan is {pool.efa_per_node}.", _pods_on(name))
    elif devices and not offered.get(names.HUGE_PAGES_RESOURCE):
        yield check.failed("It has no huge pages, which pods that use EFA ask for. Replace the node.")
    elif devices:
        yield check.ok(f"{devices} EFA devices.")


def _mig(pool: PoolPlan, node: Object) -> Result:
    check, labels, planned = Check("mig", name_of(node)), labels_of(node), pool.labels[names.MIG_CONFIG_LABEL]
    layout, state = labels.get(names.MIG_CONFIG_LABEL, "none"), labels.get(names.MIG_STATE_LABEL, "not reported")
    if layout != planned:
        return check.failed(f"It has the layout {layout}, and the plan is {planned}. Run `pulumi up`.")
    if state != "success":
        return check.failed(
            f"Its MIG state is {state}. A new node takes some minutes, and an A100 reboots.",
            f"kubectl -n {GPU_OPERATOR.namespace} logs -l app=nvidia-mig-manager --prefix",
        )
    return check.ok(f"Each GPU holds {_listed(pool.sharing.mig_profiles)}.")


def _listed(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count} x {name}" for name, count in sorted(counts.items())) or "no slot"


def _pods_on(node: str) -> str:
    return f"kubectl get pods -A --field-selector spec.nodeName={node}"
