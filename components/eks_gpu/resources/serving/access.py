"""What keeps callers out of a Triton service: its key's value, and its NetworkPolicies."""

from typing import Any

import pulumi
from pulumi_kubernetes.networking import v1 as networking

from eks_gpu.core.findings import Report
from eks_gpu.plan.network import NetworkPlan
from eks_gpu.plan.serving import ServicePlan
from eks_gpu.plan.serving.api_key import KEY_VARIABLE, check_key_value
from eks_gpu.plan.serving.callers import ingress_rules
from eks_gpu.plan.serving.groups import Group
from eks_gpu.resources.serving.pod import every_pod, selector


def secret_value(plan: ServicePlan, variable: str, value: pulumi.Input[str]) -> pulumi.Output[str]:
    """A stack file's keys are judged before this. A program may compute one."""

    def usable(key: str) -> str:
        report = Report().at("triton", plan.name, "apiKey")
        check_key_value(str(plan.spec.api_key), key, report)
        report.raise_if_refused()
        return key

    secret = pulumi.Output.secret(value)
    return secret.apply(usable) if plan.spec.api_key and variable == KEY_VARIABLE else secret


def network_policy(
    name: str,
    plan: ServicePlan,
    *,
    network: NetworkPlan | None,
    prometheus_url: pulumi.Input[str] | None,
    opts: pulumi.ResourceOptions,
) -> networking.NetworkPolicy:
    def rules(url: str | None) -> Any:
        return ingress_rules(plan.spec, plan.launch, network=network, prometheus_url=url)

    return networking.NetworkPolicy(
        name,
        metadata={"name": plan.name, "namespace": plan.spec.namespace, "labels": selector(plan)},
        spec={
            "pod_selector": {"match_labels": selector(plan)},
            "policy_types": ["Ingress"],
            "ingress": pulumi.Output.from_input(prometheus_url).apply(rules),
        },
        opts=opts,
    )


def group_policy(name: str, plan: ServicePlan, group: Group, opts: pulumi.ResourceOptions) -> networking.NetworkPolicy:
    """vLLM's nodes talk on ports that it picks as it starts, and whoever reaches those can run code in the pod."""
    return networking.NetworkPolicy(
        f"{name}.group",
        metadata={"name": group.name, "namespace": plan.spec.namespace, "labels": selector(plan)},
        spec={
            "pod_selector": every_pod(plan),
            "policy_types": ["Ingress"],
            "ingress": [{"from_": [{"pod_selector": every_pod(plan)}]}],
        },
        opts=opts,
    )
