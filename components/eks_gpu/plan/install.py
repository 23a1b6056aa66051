"""What follows from turning a part off in `install`."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from pydantic.alias_generators import to_camel

from eks_gpu.core.findings import Report
from eks_gpu.core.versions import (
    AUTOSCALER,
    CERT_MANAGER,
    GPU_OPERATOR,
    KARPENTER,
    KARPENTER_CRDS,
    KEDA,
    LEADER_WORKER_SET,
    LOAD_BALANCER_CONTROLLER,
    PROMETHEUS_STACK,
)
from eks_gpu.plan.addons import ADDONS, plan_addons, platform_namespaces
from eks_gpu.plan.addons.addon import AddonPlan, Needs, Values
from eks_gpu.plan.addons.as_a_guest import as_a_guest
from eks_gpu.plan.merging import merge_values
from eks_gpu.plan.plain_secrets import check_plain_secrets
from eks_gpu.spec.base import Spec
from eks_gpu.spec.install import InstallSpec
from eks_gpu.spec.platform import PlatformSpec
from eks_gpu.spec.prometheus_url import service_behind

# Holds our rules, dashboards and exporters beside the user's own monitoring.
RULES_NAMESPACE = "eks-gpu-monitoring"
# The key in `install` that turns each chart off.
SWITCHES = {
    PROMETHEUS_STACK.name: "monitoring",
    GPU_OPERATOR.name: "gpuOperator",
    AUTOSCALER.name: "autoscaler",
    KEDA.name: "keda",
    LOAD_BALANCER_CONTROLLER.name: "loadBalancerController",
    KARPENTER_CRDS.name: "karpenter",
    KARPENTER.name: "karpenter",
    LEADER_WORKER_SET.name: "leaderWorkerSet",
    CERT_MANAGER.name: "certManager",
}
# The first load balancer controller that knows `jwt-validation`. Older ones ignore it without a word.
JWT_CONTROLLER = (2, 15)
_FOR_YOUR_PROMETHEUS = ("prometheusUrl", "labels", "dashboardLabels")


def turned_off(install: InstallSpec) -> set[str]:
    """By chart."""
    switches = install.model_dump(by_alias=True)
    return {chart for chart, key in SWITCHES.items() if not switches[key]}


def left_to_the_user(spec: PlatformSpec, needs: Needs) -> dict[str, AddonPlan]:
    """What the stack needs and does not install, as it would have installed it."""
    off = turned_off(spec.install)
    wanted = (addon for addon in ADDONS if addon.chart.name in off and addon.is_wanted(needs))
    return {addon.chart.name: AddonPlan(addon, needs, {}) for addon in wanted}


def plan_installed(spec: PlatformSpec, needs: Needs, report: Report) -> dict[str, AddonPlan]:
    """The add-ons to install, by chart. `report` is at the top of the file."""
    off, at_values = turned_off(spec.install), report.at("helmValues")
    for chart, values in spec.helm_values.items():
        if values and chart in off:
            at_values.at(chart).warn(
                "unused-values", f"These values do nothing, since `install.{SWITCHES[chart]}` is false. Remove them."
            )
            check_plain_secrets(values, at_values.at(chart))
    overrides = {chart: values for chart, values in spec.helm_values.items() if chart not in off}
    plans = {chart: plan for chart, plan in plan_addons(needs, overrides, at_values).items() if chart not in off}
    if spec.cluster.existing:
        plans = {chart: as_a_guest(plan) for chart, plan in plans.items()}
    if spec.monitoring.labels and GPU_OPERATOR.name in plans:
        monitor = {"dcgmExporter": {"serviceMonitor": {"additionalLabels": dict(spec.monitoring.labels)}}}
        plans[GPU_OPERATOR.name] = _with_values(plans[GPU_OPERATOR.name], monitor)
    _check_namespaces(spec, plans, report)
    _check_switches(spec, report.at("install"))
    _check_monitoring(spec, report)
    _check_gpu_operator(spec, needs, report)
    _check_owners_parts(spec, report)
    return plans


def changed_keys(model: Spec) -> Iterator[str]:
    """Those that are not at their default, as a stack file spells them."""
    for name, field in type(model).model_fields.items():
        if getattr(model, name) != field.get_default(call_default_factory=True):
            yield to_camel(name)


def _with_values(plan: AddonPlan, more: Mapping[str, Any]) -> AddonPlan:
    def values(needs: Needs) -> Values:
        return merge_values(plan.addon.values(needs), more)

    return replace(plan, addon=replace(plan.addon, values=values))


def _check_namespaces(spec: PlatformSpec, plans: Mapping[str, AddonPlan], report: Report) -> None:
    charts = {plan.addon.chart.namespace: chart for chart, plan in plans.items()}
    places = [(team, report.at("cluster", "teams", team)) for team in spec.cluster.teams]
    places += [(service.namespace, report.at("triton", name, "namespace")) for name, service in spec.triton.items()]
    for namespace, place in places:
        if namespace in charts.keys() - platform_namespaces() and not namespace.startswith("kube-"):
            place.error(
                "reserved-namespace", f"This stack installs {charts[namespace]} in {namespace}. Choose another name."
            )


def _check_switches(spec: PlatformSpec, report: Report) -> None:
    """`true` reads like an order to install, and only leaves the stack free to."""
    services = spec.triton.values()
    uses = {
        "karpenter": (any(pool.uses_karpenter for pool in spec.all_pools), "a pool has `provisioner: karpenter`"),
        "leader_worker_set": (any(one.spans_nodes for one in services), "a service has `nodes` above 1"),
        "keda": (any(one.replicas.scales for one in services), "a service's `replicas` is a range"),
        "load_balancer_controller": (any(one.has_load_balancer for one in services), "`expose` asks for a balancer"),
        "cert_manager": (spec.install.kserve, "`install.kserve` is true"),
    }
    for name, (is_used, condition) in uses.items():
        if name in spec.install.model_fields_set and getattr(spec.install, name) and not is_used:
            report.at(to_camel(name)).warn(
                "unused-switch", f"This installs nothing until {condition}. Write that, or remove this key."
            )


def _check_monitoring(spec: PlatformSpec, report: Report) -> None:
    keys, at_monitoring = list(changed_keys(spec.monitoring)), report.at("monitoring")
    if spec.install.monitoring:
        for key in (key for key in keys if key in _FOR_YOUR_PROMETHEUS):
            at_monitoring.at(key).error(
                "not-installed",
                "This is for a Prometheus of your own, and the stack installs one. Remove it, or set"
                " `install: {monitoring: false}`.",
            )
        return
    unused = [key for key in keys if key not in (*_FOR_YOUR_PROMETHEUS, "gpuProcesses", "alerts")]
    for key in (*unused, *(f"alerts.{key}" for key in changed_keys(spec.monitoring.alerts) if key != "runbookUrl")):
        at_monitoring.at(key).error(
            "not-installed",
            "This would do nothing, since `install.monitoring` is false. Remove it, and set it in your own monitoring.",
        )
    scaled = [name for name, service in spec.triton.items() if service.replicas.scales]
    if scaled and not spec.monitoring.prometheus_url:
        at_monitoring.at("prometheusUrl").error(
            "no-prometheus",
            f"The service {scaled[0]} scales on Prometheus's figures, and `install.monitoring` is false. Give your"
            " Prometheus's address here, such as http://prometheus-operated.monitoring.svc:9090.",
        )
    guarded = [name for name, service in spec.triton.items() if service.allow_from is not None]
    url = spec.monitoring.prometheus_url
    if guarded and (service_behind(url) is None if url else not scaled):
        at_monitoring.at("prometheusUrl").warn(
            "no-prometheus",
            f"`allowFrom` of {guarded[0]} admits Prometheus only from the namespace {PROMETHEUS_STACK.namespace}. If"
            " yours runs in another, give its address here as SERVICE.NAMESPACE.svc.",
        )
    if not spec.cluster.existing:
        report.at("install", "monitoring").warn(
            "no-operator-yet",
            "A new cluster has no Prometheus operator, so the first `pulumi up` fails at our rules and monitors."
            " Install yours then, and run it again.",
        )


def _check_gpu_operator(spec: PlatformSpec, needs: Needs, report: Report) -> None:
    for pool in () if spec.install.gpu_operator else needs.pools:
        at_sharing = report.at("gpuPools", pool.name, "sharing")
        if pool.sharing.has_mig_variants:
            at_sharing.error(
                "needs-operator",
                "These profiles need a second device plugin, which comes with our GPU Operator. Use plain profiles, or"
                " remove `install.gpuOperator`.",
            )
        elif pool.sharing.mode != "whole":
            at_sharing.warn(
                "needs-operator",
                "`install.gpuOperator` is false, so the nodes share their GPUs only if your own operator has this"
                " pool's configuration. `eks-gpu doctor` prints it.",
            )


def _check_owners_parts(spec: PlatformSpec, report: Report) -> None:
    """Features that rest on something which the stack does not set up."""
    cluster = spec.cluster
    for name, service in spec.triton.items():
        if cluster.existing and cluster.network_policy is None and service.policy_key:
            risk = "Any pod can run code through vLLM's ports" if service.spans_nodes else "This keeps nobody out"
            report.at("triton", name, service.policy_key).warn(
                "policy-unenforced",
                f"{risk} unless {cluster.existing} enforces NetworkPolicies, which EKS does not by"
                " default, and eks-gpu leaves its CNI alone. Once `eks-gpu doctor` finds that it does, write"
                " `cluster.networkPolicy: true`.",
            )
        if service.https and service.https.jwt and not spec.install.load_balancer_controller:
            report.at("triton", name, "expose", "jwt").warn(
                "owners-controller",
                f"A load balancer controller older than v{JWT_CONTROLLER[0]}.{JWT_CONTROLLER[1]} ignores this, and lets"
                " in callers with no token. Check the version of yours before `pulumi up`.",
            )
    if cluster.existing and spec.kms_key and spec.install.monitoring:
        report.at("kmsKey").warn(
            "owners-driver",
            f"The EBS driver of {cluster.existing} makes monitoring's volumes, and AWS's policy for it covers no key of"
            " yours. Let its role use this key and create grants on it, or `pulumi up` will wait in vain for them.",
        )
