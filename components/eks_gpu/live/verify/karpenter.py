"""Each Karpenter pool's objects against the plan, and what Karpenter says of them and of its nodes."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime, timedelta

from kubernetes.utils import parse_quantity

from eks_gpu.core import names
from eks_gpu.core.versions import KARPENTER
from eks_gpu.live.kube.api import Kubernetes, Object, condition, holds, items_at, labels_of, name_of, why_not_ready
from eks_gpu.live.results import Check, Result
from eks_gpu.observability.karpenter_alerts import START_MINUTES
from eks_gpu.plan.platform import PlatformPlan
from eks_gpu.plan.pools.karpenter import API_VERSIONS, NODE_POOL_LABEL, KarpenterPool, karpenter_pool

_CHECK = "karpenter"
_LISTS = {
    "NodePool": f"/apis/{API_VERSIONS['NodePool']}/nodepools",
    "EC2NodeClass": f"/apis/{API_VERSIONS['EC2NodeClass']}/ec2nodeclasses",
    "NodeOverlay": f"/apis/{API_VERSIONS['NodeOverlay']}/nodeoverlays",
    "NodeClaim": f"/apis/{API_VERSIONS['NodePool']}/nodeclaims",
}


def check_karpenter(api: Kubernetes, plan: PlatformPlan) -> Iterator[Result]:
    if not (pools := list(filter(None, map(karpenter_pool, plan.all_pools.values())))):
        return
    if KARPENTER.name in plan.addons:
        yield _controller(api)
    objects = {kind: items_at(api, path) for kind, path in _LISTS.items()}
    for nodes in pools:
        # By label, since an object's name depends on the account's zones and on an existing cluster's version.
        own = {
            kind: [one for one in listed if labels_of(one).get(names.POOL_LABEL) == nodes.pool.name]
            for kind, listed in objects.items()
        }
        yield from _pool(Check(_CHECK, f"pool {nodes.pool.name}"), nodes, own)


def _controller(api: Kubernetes) -> Result:
    check = Check(_CHECK, "controller")
    pods = api.pods(KARPENTER.namespace, {"app.kubernetes.io/name": KARPENTER.name})
    if any(holds(pod, "Ready") for pod in pods):
        return check.ok("It runs.")
    cause = f"{name_of(pods[0])} {why_not_ready(pods[0])}" if pods else "It has no pod"
    return check.failed(
        f"{cause}, so no node starts or ends.", f"kubectl -n {KARPENTER.namespace} describe deployment {KARPENTER.name}"
    )


def _pool(check: Check, nodes: KarpenterPool, objects: Mapping[str, Sequence[Object]]) -> Iterator[Result]:
    staying = [one for one in objects["NodePool"] if "deletionTimestamp" not in one["metadata"]]
    if not staying:
        yield check.failed("It has no NodePool. Run `pulumi up`.")
        return
    name = name_of(max(staying, key=lambda one: one["metadata"]["creationTimestamp"]))
    results = [
        check.warning(f"Its earlier NodePool {name_of(one)} is still there. Let `pulumi up` finish, or run it again.")
        for one in objects["NodePool"]
        if name_of(one) != name
    ]
    found = {kind: one for kind in API_VERSIONS for one in objects[kind] if name_of(one) == name}
    if absent := [kind for kind in API_VERSIONS if kind not in found]:
        results.append(check.failed(f"It has no {' or '.join(absent)} {name}. Run `pulumi up --refresh`."))
    elif differences := _differences(nodes, found["NodePool"]["spec"], found["NodeOverlay"]["spec"]):
        results.append(check.failed(f"It has other {', '.join(differences)} than the plan. Run `pulumi up --refresh`."))
    results += _conditions(check, found)
    claims = [one for one in objects["NodeClaim"] if "deletionTimestamp" not in one["metadata"]]
    results += filter(None, (_stuck(check, claim) for claim in claims))
    if (size := sum(labels_of(one).get(NODE_POOL_LABEL) == name for one in claims)) > nodes.pool.max_nodes:
        results.append(
            check.warning(f"It has {size} nodes, and a maximum of {nodes.pool.max_nodes}. Karpenter ends no busy one.")
        )
    yield from results or [
        check.ok(f"Karpenter has accepted {name}, which has {size} of {nodes.pool.max_nodes} nodes.")
    ]


def _differences(nodes: KarpenterPool, pool: Object, overlay: Object) -> list[str]:
    planned = nodes.node_pool
    facts = {
        "limits": _amounts(pool.get("limits", {})) == _amounts(nodes.limits),
        "slots": _amounts(overlay.get("capacity", {})) == _amounts(nodes.overlay["capacity"]),
        "types or capacity": _purchase(pool) == _purchase(planned),
        "labels": _labels(pool) == _labels(planned),
        "taints": _taints(pool) == _taints(planned),
    }
    return [what for what, is_same in facts.items() if not is_same]


def _amounts(amounts: Mapping[str, object]) -> dict[str, object]:
    return {key: parse_quantity(amount) for key, amount in amounts.items()}  # type: ignore[no-untyped-call]


def _purchase(pool: Object) -> dict[str, set[str]]:
    requirements = pool["template"]["spec"]["requirements"]
    return {one["key"]: set(one.get("values", ())) for one in requirements if not one["key"].startswith("topology.")}


def _labels(pool: Object) -> dict[str, str]:
    return {**pool["template"].get("metadata", {}).get("labels", {}), names.GENERATION_LABEL: ""}


def _taints(pool: Object) -> set[tuple[str, str, str]]:
    return {(one["key"], one.get("value") or "", one["effect"]) for one in pool["template"]["spec"].get("taints", ())}


def _conditions(check: Check, found: Mapping[str, Object]) -> Iterator[Result]:
    """Each of these kinds is Ready only when all its other conditions hold, and those name the cause."""
    for kind, item in found.items():
        describe = f"kubectl describe {kind.lower()} {name_of(item)}"
        failing = [one for one in item.get("status", {}).get("conditions") or () if one["status"] == "False"]
        if causes := [one for one in failing if one["type"] != "Ready"] or failing:
            said = "; ".join(f"{one['type']} ({one.get('message') or one.get('reason')})" for one in causes)
            yield check.failed(f"Its {kind} fails {said}.", describe)
        elif holds(item, "Ready") or (kind == "NodeOverlay" and holds(item, "ValidationSucceeded")):
            continue
        elif kind == "NodeOverlay" and condition(found["NodePool"], "Ready"):
            yield check.failed(
                "Karpenter has read its NodePool and not its NodeOverlay, so it counts physical GPUs. Turn on the"
                " feature gate `nodeOverlay`."
            )
        else:
            yield check.warning(f"Karpenter has not accepted its {kind} yet.", describe)


def _stuck(check: Check, claim: Object) -> Result | None:
    waiting = [step for step in ("Launched", "Registered", "Initialized") if not holds(claim, step)]
    if not waiting:
        return None
    age = datetime.now(UTC) - datetime.fromisoformat(claim["metadata"]["creationTimestamp"])
    step, name = condition(claim, waiting[0]), name_of(claim)
    facts = (
        f"{claim.get('status', {}).get('nodeName') or name} is not {waiting[0].lower()} after"
        f" {age // timedelta(minutes=1)} minutes ({step.get('message') or 'Karpenter gives no reason'})."
    )
    if age < timedelta(minutes=START_MINUTES):
        return check.warning(facts)
    return check.failed(f"{facts} It is billed until you delete it:", f"kubectl delete nodeclaim {name}")
