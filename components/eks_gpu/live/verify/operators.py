"""The GPU Operator, and the pods that it and the EFA plugin must run on each GPU node."""

from collections.abc import Iterator, Sequence

from eks_gpu.core.versions import GPU_OPERATOR
from eks_gpu.live.kube.api import Kubernetes, Object, condition, holds, labels_of, name_of, why_not_ready
from eks_gpu.live.results import Check, Result
from eks_gpu.live.verify.nodes import nodes_of
from eks_gpu.plan.addons import platform_namespaces
from eks_gpu.plan.addons.cluster_policy import CLUSTER_POLICY, refusal
from eks_gpu.plan.addons.gpu_operator import has_cluster_policy
from eks_gpu.plan.platform import PlatformPlan
from eks_gpu.plan.pools.pool import PoolPlan


def daemons_for(pool: PoolPlan, plan: PlatformPlan) -> list[str]:
    """The `app` or `name` label of each pod that the add-ons must run on the pool's nodes."""
    apps = (daemon.app_on(pool, one.overrides) for one in plan.addons.values() for daemon in one.addon.daemons)
    return [app for app in apps if app]


def check_cluster_policy(api: Kubernetes, plan: PlatformPlan) -> Iterator[Result]:
    check = Check("operators", "ClusterPolicy")
    if GPU_OPERATOR.name not in plan.addons:
        yield check.skipped("The GPU Operator is not this stack's.")
        return
    if not has_cluster_policy(plan.addons[GPU_OPERATOR.name].overrides):
        return
    policy = api.find(f"/apis/nvidia.com/v1/clusterpolicies/{CLUSTER_POLICY}")
    logs = f"kubectl -n {GPU_OPERATOR.namespace} logs deployment/{GPU_OPERATOR.name}"
    if policy is None:
        yield check.failed("The cluster has none, so the GPU Operator does nothing. Run `pulumi up`.")
    elif cause := refusal(policy.get("status", {})):
        yield check.failed(f"The GPU Operator has refused its configuration: {cause}", logs)
    elif condition(policy, "Ready").get("reason") == "NFDLabelsMissing":
        yield check.failed("No node has feature discovery's labels, so the GPU Operator sees no GPU.", logs)
    elif holds(policy, "Ready"):
        yield check.ok(condition(policy, "Ready")["message"])
    else:
        yield check.warning(condition(policy, "Error").get("message") or "The GPU Operator has not read it yet.", logs)


def check_operators(api: Kubernetes, plan: PlatformPlan, nodes: Sequence[Object]) -> Iterator[Result]:
    is_guest = bool(plan.spec.cluster.existing)
    ours = {one.addon.chart.namespace for one in plan.addons.values()}
    namespaces = sorted(ours if is_guest else {*ours, *platform_namespaces(), "kube-system"})
    pods = [pod for namespace in namespaces for pod in api.pods(namespace)]
    expected: dict[str | None, list[str]] = {None: [GPU_OPERATOR.name] if GPU_OPERATOR.name in plan.addons else []}
    for name, pool in plan.pools.items():
        expected |= {name_of(node): daemons_for(pool, plan) for node in nodes_of(name, nodes) if holds(node, "Ready")}
    judged = set()
    for node, apps in expected.items():
        here = [pod for pod in pods if _app(pod) in apps and node in (None, pod["spec"].get("nodeName"))]
        judged |= {pod["metadata"]["uid"] for pod in here}
        yield from _run_well(Check("operators", node or "cluster"), apps, here) if apps else ()
    for pod in (pod for pod in pods if not (is_guest and _is_the_owners(pod, plan))):
        if pod["metadata"]["uid"] not in judged and not holds(pod, "Ready") and pod["status"]["phase"] != "Succeeded":
            yield Check("operators", name_of(pod)).warning(f"It {why_not_ready(pod)}.", _describe(pod))


def _run_well(check: Check, apps: Sequence[str], pods: Sequence[Object]) -> Iterator[Result]:
    down = [app for app in apps if not any(_app(pod) == app and holds(pod, "Ready") for pod in pods)]
    for pod in (pod for pod in pods if _app(pod) in down):
        yield check.failed(f"{name_of(pod)} {why_not_ready(pod)}.", _describe(pod))
    if absent := [app for app in down if app not in map(_app, pods)]:
        yield check.failed(f"It has no pod of {', '.join(absent)}.", "kubectl get deployments,daemonsets -A")
    if not down:
        yield check.ok(f"Ready: {', '.join(apps)}.")


def _is_the_owners(pod: Object, plan: PlatformPlan) -> bool:
    release = labels_of(pod).get("app.kubernetes.io/instance")
    return pod["metadata"]["namespace"] == "kube-system" and release not in plan.addons


def _app(pod: Object) -> str | None:
    return labels_of(pod).get("app") or labels_of(pod).get("name")


def _describe(pod: Object) -> str:
    return f"kubectl -n {pod['metadata']['namespace']} describe pod {name_of(pod)}"
