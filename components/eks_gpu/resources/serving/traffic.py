"""How requests reach a Triton service's pods."""

from collections.abc import Sequence

import pulumi
from pulumi_kubernetes.core import v1 as core
from pulumi_kubernetes.networking import v1 as networking

from eks_gpu.plan.ranges import PRIVATE_RANGES
from eks_gpu.plan.serving import ServicePlan
from eks_gpu.plan.serving.launch import METRICS_PORT
from eks_gpu.plan.serving.service import HEADLESS_SUFFIX, VPC_SUFFIX
from eks_gpu.resources.serving.pod import selector

# Pulumi would wait for a ready pod, on a deadline of its own. The Deployment does the waiting.
_NO_WAIT = {"pulumi.com/skipAwait": "true"}
_LOAD_BALANCER = "service.beta.kubernetes.io/aws-load-balancer"

AWAIT_HOSTNAME = {"pulumi.com/waitFor": "jsonpath={.status.loadBalancer.ingress[0].hostname}"}
SubnetIds = pulumi.Input[Sequence[pulumi.Input[str]]]


def scraped_labels(plan: ServicePlan) -> dict[str, str]:
    """Only the main Service has these, or each pod would be scraped, and counted, several times."""
    return {**selector(plan), "app.kubernetes.io/component": "server"}


def cluster_services(name: str, plan: ServicePlan, opts: pulumi.ResourceOptions) -> core.Service:
    """Returns the main one."""
    namespace = plan.spec.namespace
    metrics: core.ServicePortArgsDict = {
        "name": "metrics",
        "port": METRICS_PORT,
        "target_port": "metrics" if "metrics" in plan.launch.ports else "openai",
    }
    main = core.Service(
        name,
        metadata={"name": plan.name, "namespace": namespace, "labels": scraped_labels(plan), "annotations": _NO_WAIT},
        spec={"selector": selector(plan), "ports": [*_ports(plan), metrics]},
        opts=opts,
    )
    # Resolves to every ready pod, for gRPC clients that balance by themselves.
    core.Service(
        name + HEADLESS_SUFFIX,
        metadata={
            "name": plan.name + HEADLESS_SUFFIX,
            "namespace": namespace,
            "labels": selector(plan),
            "annotations": _NO_WAIT,
        },
        spec={"cluster_ip": "None", "selector": selector(plan), "ports": _ports(plan)},
        opts=opts,
    )
    return main


def internal_load_balancer(
    name: str,
    plan: ServicePlan,
    subnet_ids: SubnetIds | None,
    opts: pulumi.ResourceOptions,
) -> pulumi.Output[str]:
    """Returns its host name."""
    health = plan.launch.health
    settings: dict[str, pulumi.Input[str]] = {
        "scheme": "internal",
        "nlb-target-type": "ip",
        # GPU nodes are often in fewer zones than their clients.
        "attributes": "load_balancing.cross_zone.enabled=true",
        "target-group-attributes": f"deregistration_delay.timeout_seconds={plan.grace_seconds}",
        "healthcheck-protocol": "HTTP",
        "healthcheck-port": str(plan.launch.ports[health.port]),
        "healthcheck-path": health.ready,
        "healthcheck-healthy-threshold": "2",
    }
    if subnet_ids is not None:
        settings["subnets"] = joined(subnet_ids)
    service = core.Service(
        name + VPC_SUFFIX,
        metadata={
            "name": plan.name + VPC_SUFFIX,
            "namespace": plan.spec.namespace,
            "labels": selector(plan),
            "annotations": {
                **{f"{_LOAD_BALANCER}-{key}": value for key, value in settings.items()},
                **AWAIT_HOSTNAME,
            },
        },
        spec={
            "type": "LoadBalancer",
            "load_balancer_class": "service.k8s.aws/nlb",
            "load_balancer_source_ranges": list(PRIVATE_RANGES),
            "allocate_load_balancer_node_ports": False,
            "selector": selector(plan),
            "ports": _ports(plan),
        },
        opts=opts,
    )
    return service.status.apply(hostname_of)


def _ports(plan: ServicePlan) -> list[core.ServicePortArgsDict]:
    return [{"name": name, "port": port, "target_port": name} for name, port in plan.launch.client_ports.items()]


def joined(subnet_ids: SubnetIds) -> pulumi.Output[str]:
    return pulumi.Output.from_input(subnet_ids).apply(lambda ids: ",".join(map(str, ids)))


def hostname_of(status: "core.outputs.ServiceStatus | networking.outputs.IngressStatus | None") -> str:
    ingress = status.load_balancer.ingress if status and status.load_balancer else None
    return (ingress[0].hostname or "") if ingress else ""
