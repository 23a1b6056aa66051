"""What the cluster has already, that the stack would bring a second time."""

from collections.abc import Iterator

from eks_gpu.core.names import GPU_RESOURCE, POOL_LABEL
from eks_gpu.core.versions import (
    AUTOSCALER,
    EFA_PLUGIN,
    GPU_OPERATOR,
    KARPENTER,
    KEDA,
    KUEUE,
    LEADER_WORKER_SET,
    LOAD_BALANCER_CONTROLLER,
    PROMETHEUS_STACK,
    TRAINER,
)
from eks_gpu.live.doctor.existing.inhabitants import Inhabitants
from eks_gpu.live.doctor.existing.karpenter import karpenter_clashes
from eks_gpu.live.doctor.existing.training import training_clashes
from eks_gpu.live.kube.api import labels_of, name_of
from eks_gpu.live.results import Check, Result
from eks_gpu.plan.addons.addon import setting
from eks_gpu.plan.addons.as_a_guest import DISCOVERY_CRDS, OPERATOR_CRDS
from eks_gpu.plan.install import RULES_NAMESPACE, SWITCHES
from eks_gpu.plan.platform import PlatformPlan

DEVICE_PLUGIN = "k8s-device-plugin"
# The image of each chart's controller.
CONTROLLERS = {
    PROMETHEUS_STACK.name: "prometheus-operator",
    **{chart.name: chart.name for chart in (GPU_OPERATOR, AUTOSCALER, KEDA, LOAD_BALANCER_CONTROLLER)},
    LEADER_WORKER_SET.name: "lws",
}
_NO_OPERANDS = "nvidia.com/gpu.deploy.operands"


def check_clashes(there: Inhabitants, plan: PlatformPlan) -> Iterator[Result]:
    results = [*_controllers(there, plan), *_daemons(there, plan), *_namespaces(there, plan)]
    results += _storage_drivers(there, plan)
    results += training_clashes(there, plan)
    if PROMETHEUS_STACK.name in plan.addons:
        results += _monitoring_crds(there)
    if KARPENTER.name in plan.addons:
        results += karpenter_clashes(there)
    if GPU_OPERATOR.name in plan.addons:
        results += [*_operators_crds(there, plan), *_other_gpu_nodes(there)]
    yield from results or [Check("clash", plan.cluster.name).ok("It has nothing that the stack would bring again.")]


def _controllers(there: Inhabitants, plan: PlatformPlan) -> Iterator[Result]:
    for chart in (chart for chart in plan.addons if chart in CONTROLLERS):
        if others := there.others(there.deployments, CONTROLLERS[chart], plan.addons[chart].addon.chart):
            yield Check("clash", chart).failed(
                f"The cluster runs {others[0]}, and a second would work against it. Set"
                f" `install: {{{SWITCHES[chart]}: false}}`."
            )


def _daemons(there: Inhabitants, plan: PlatformPlan) -> Iterator[Result]:
    for program, chart in ((DEVICE_PLUGIN, GPU_OPERATOR), (EFA_PLUGIN.name, EFA_PLUGIN)):
        for daemon in there.others(there.daemon_sets, program, chart) if chart.name in plan.addons else ():
            if pools := [name for name, pool in plan.pools.items() if daemon.runs_on(pool)]:
                yield Check("clash", "device plugin").failed(
                    f"{daemon} would run on the nodes of {', '.join(pools)} beside ours, and the two would replace each"
                    f" other's devices. Have its owner add a node affinity of `{POOL_LABEL} DoesNotExist`, or give the"
                    " pools a taint that it does not tolerate."
                )


def _storage_drivers(there: Inhabitants, plan: PlatformPlan) -> Iterator[Result]:
    """One that is an EKS add-on is found through AWS. Ours is never Helm's."""
    for kind in dict.fromkeys(one.kind for one in plan.storage.volumes.values() if one.spec.install_driver):
        for daemon in there.storage_daemons(kind):
            if release := daemon.manifest["metadata"].get("annotations", {}).get("meta.helm.sh/release-name"):
                yield Check("clash", kind.addon).failed(
                    f"The cluster runs {daemon}, from the Helm release {release}, and our add-on would claim the same"
                    f" objects. Give the {kind.title} storage `installDriver: false`."
                )


def _monitoring_crds(there: Inhabitants) -> Iterator[Result]:
    """Other collectors read these CRDs too, with no operator to give them away."""
    if there.crd("servicemonitors.monitoring.coreos.com") and not there.is_our_namespace(PROMETHEUS_STACK.namespace):
        yield Check("clash", "monitoring CRDs").warning(
            "The cluster has the Prometheus operator's CRDs, and our chart would apply its own version over them."
            " Unless an earlier stack left them, set `install: {monitoring: false}`."
        )


def _namespaces(there: Inhabitants, plan: PlatformPlan) -> Iterator[Result]:
    fixes = {
        **{
            chart.namespace: f"If it holds your own {chart.name}, set `install: {{{SWITCHES[chart.name]}: false}}`."
            for chart in (PROMETHEUS_STACK, GPU_OPERATOR, KEDA, LEADER_WORKER_SET)
            if chart.name in plan.addons
        },
        **{chart.namespace: "Delete it if it is empty." for chart in (KUEUE, TRAINER) if chart.name in plan.addons},
        **({} if plan.spec.install.monitoring else {RULES_NAMESPACE: "A cluster takes one eks-gpu stack."}),
        **{one.spec.namespace: f"Set another `triton.{name}.namespace`." for name, one in plan.services.items()},
        **dict.fromkeys(plan.teams, "Give the team another name."),
    }
    for name, fix in fixes.items():
        if name != "default" and name in there.namespaces and not there.is_our_namespace(name):
            yield Check("clash", f"namespace {name}").failed(
                f"It exists, and the stack uses only namespaces that it makes and can delete. {fix}"
            )


def _operators_crds(there: Inhabitants, plan: PlatformPlan) -> Iterator[Result]:
    values, home = plan.addons[GPU_OPERATOR.name].overrides, GPU_OPERATOR.namespace
    has_discovery = setting(values, "nfd", "enabled") is not False
    others = there.others(there.daemon_sets, "node-feature-discovery", GPU_OPERATOR)
    if has_discovery and others:
        yield Check("clash", "node feature discovery").failed(
            f"The cluster runs {others[0]}, and ours would fight it over the nodes' labels. Set"
            " `helmValues: {gpu-operator: {nfd: {enabled: false}}}`, and let yours tolerate the pools' taints."
        )
    if setting(values, "operator", "cleanupCRD") is False:
        return
    since = there.namespaces[home]["metadata"]["creationTimestamp"] if there.is_our_namespace(home) else None
    older = [
        name
        for name in (*OPERATOR_CRDS, *(DISCOVERY_CRDS if has_discovery and not others else ()))
        if (crd := there.crd(name)) and (since is None or crd["metadata"]["creationTimestamp"] < since)
    ]
    if older:
        yield Check("clash", "CRDs").failed(
            f"{', '.join(older)} came from elsewhere, and a destroy deletes the GPU Operator's CRDs, so `pulumi up`"
            " stops. Delete them if nothing uses them. If you run the operator, set `install: {gpuOperator: false}`."
        )


def _other_gpu_nodes(there: Inhabitants) -> Iterator[Result]:
    nodes = [
        name_of(node)
        for node in there.api.get("/api/v1/nodes")["items"]
        if POOL_LABEL not in (labels := labels_of(node))
        and labels.get(_NO_OPERANDS) != "false"
        and (GPU_RESOURCE in node["status"].get("capacity", {}) or labels.get("nvidia.com/gpu.present") == "true")
    ]
    if nodes:
        yield Check("clash", "GPU nodes").failed(
            f"Our GPU Operator would also start its daemons on {', '.join(nodes[:3])}, which is in no pool. Have the"
            f" owner give such nodes the label `{_NO_OPERANDS}=false` in their node group."
        )
