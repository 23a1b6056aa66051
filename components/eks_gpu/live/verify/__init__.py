"""Compares the live cluster with the plan."""

from collections.abc import Iterator

from eks_gpu.core.names import POOL_LABEL
from eks_gpu.live.kube.api import Kubernetes, Object, labels_of, name_of
from eks_gpu.live.results import Check, Result
from eks_gpu.live.verify.access import check_access
from eks_gpu.live.verify.https import check_https
from eks_gpu.live.verify.karpenter import check_karpenter
from eks_gpu.live.verify.kserve import check_kserve
from eks_gpu.live.verify.monitoring_links import check_monitoring_links
from eks_gpu.live.verify.nodes import check_nodes
from eks_gpu.live.verify.operators import check_cluster_policy, check_operators
from eks_gpu.live.verify.prometheus import check_prometheus
from eks_gpu.live.verify.registry import check_images
from eks_gpu.live.verify.storage import check_volume
from eks_gpu.live.verify.teams import check_team
from eks_gpu.live.verify.training import check_training
from eks_gpu.live.verify.triton import check_triton
from eks_gpu.plan.platform import PlatformPlan


def compare(
    api: Kubernetes, plan: PlatformPlan, nodes: list[Object], *, prometheus_url: str | None
) -> Iterator[Result]:
    if plan.spec.cluster.existing:
        nodes = [node for node in nodes if POOL_LABEL in labels_of(node)]
    cordoned = [node for node in nodes if _is_cordoned(node)]
    for node in cordoned:
        yield Check("nodes", name_of(node)).warning("It is cordoned, as before its removal, so it was not checked.")
    nodes = [node for node in nodes if node not in cordoned]
    yield from check_nodes(plan, nodes)
    yield from Check("karpenter", "pools").attempt(check_karpenter(api, plan))
    yield from Check("operators", "ClusterPolicy").attempt(check_cluster_policy(api, plan))
    yield from Check("operators", "pods").attempt(check_operators(api, plan, nodes))
    yield from Check("registry", "pods").attempt(check_images(api, plan))
    for name, service in plan.services.items():
        yield from Check("triton", name).attempt(check_triton(api, service))
        yield from Check("https", name).attempt(check_https(api, service))
    for name, volume in plan.storage.volumes.items():
        yield from Check("storage", name).attempt(check_volume(api, volume, plan))
    yield from Check("kserve", "controller").attempt(check_kserve(api, plan))
    yield from check_access(api, plan)
    for name, team in plan.teams.items():
        yield from Check("teams", name).attempt(check_team(api, team, plan.all_pools))
    yield from check_training(api, plan)
    yield from Check("prometheus", "targets").attempt(check_prometheus(api, plan, nodes, url=prometheus_url))
    yield from check_monitoring_links(api, plan.spec.monitoring, url=prometheus_url)


def _is_cordoned(node: Object) -> bool:
    """Karpenter uses a taint of its own for this."""
    taints = {taint["key"] for taint in node["spec"].get("taints", ())}
    return bool(node["spec"].get("unschedulable")) or "karpenter.sh/disrupted" in taints
