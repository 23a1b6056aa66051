"""How a Triton service is scraped, and scaled on what was scraped."""

from collections.abc import Mapping

import pulumi
from pulumi_kubernetes.apiextensions import CustomResource

from eks_gpu.plan.serving import ServicePlan
from eks_gpu.plan.serving.groups import SET_API, SET_KIND
from eks_gpu.plan.serving.scaling import Scaling
from eks_gpu.resources.serving.pod import selector
from eks_gpu.resources.serving.traffic import scraped_labels


def service_monitor(
    name: str, plan: ServicePlan, labels: Mapping[str, str], opts: pulumi.ResourceOptions
) -> CustomResource:
    return CustomResource(
        name,
        api_version="monitoring.coreos.com/v1",
        kind="ServiceMonitor",
        metadata={"name": plan.name, "namespace": plan.spec.namespace, "labels": {**selector(plan), **labels}},
        spec={
            "jobLabel": "app.kubernetes.io/name",
            "selector": {"matchLabels": scraped_labels(plan)},
            "endpoints": [{"port": "metrics", "path": "/metrics", "interval": "10s"}],
        },
        opts=opts,
    )


def scaled_object(
    name: str, plan: ServicePlan, scaling: Scaling, prometheus_url: pulumi.Input[str], opts: pulumi.ResourceOptions
) -> CustomResource:
    group = plan.group
    target = {"apiVersion": SET_API, "kind": SET_KIND, "name": group.name} if group else {"name": plan.name}
    behavior = {
        # A queue keeps growing while new pods load, so the full answer to it would be far too many GPUs.
        "scaleUp": {"stabilizationWindowSeconds": 0, "policies": _pace(percent=100, pods=1 if group else 2)},
        "scaleDown": {"stabilizationWindowSeconds": scaling.scale_down_seconds, "policies": _pace(percent=25, pods=1)},
    }
    triggers = [
        {
            "name": trigger,
            "type": "prometheus",
            "metricType": "AverageValue",
            "metadata": {
                "serverAddress": prometheus_url,
                "query": query,
                "threshold": f"{scaling.target:g}",
                # A broken scrape must hold the count, not read as no load.
                "ignoreNullValues": "false",
            },
        }
        for trigger, query in scaling.queries.items()
    ]
    return CustomResource(
        name,
        api_version="keda.sh/v1alpha1",
        kind="ScaledObject",
        metadata={
            "name": plan.name,
            "namespace": plan.spec.namespace,
            "labels": selector(plan),
            # A service that had no pod has no figures, and KEDA would hold its count at zero.
            "annotations": {"autoscaling.keda.sh/force-activation": "true"},
        },
        spec={
            "scaleTargetRef": target,
            "minReplicaCount": plan.spec.replicas.min,
            "maxReplicaCount": plan.spec.replicas.max,
            "advanced": {"horizontalPodAutoscalerConfig": {"behavior": behavior}},
            "triggers": triggers,
        },
        opts=opts,
    )


def _pace(*, percent: int, pods: int) -> list[dict[str, object]]:
    """The larger of the two steps, each minute."""
    return [{"type": kind, "value": step, "periodSeconds": 60} for kind, step in (("Percent", percent), ("Pods", pods))]
