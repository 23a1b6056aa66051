"""Scraping the stack's own Karpenter."""

from collections.abc import Mapping

import pulumi
from pulumi_kubernetes.apiextensions import CustomResource

from eks_gpu.core.versions import KARPENTER


def karpenter_monitor(
    name: str, *, namespace: str, labels: Mapping[str, str], opts: pulumi.ResourceOptions
) -> CustomResource:
    """The chart's own monitor is left out without a word where Karpenter is installed before Prometheus."""
    return CustomResource(
        name,
        api_version="monitoring.coreos.com/v1",
        kind="PodMonitor",
        metadata={"name": KARPENTER.name, "namespace": namespace, **({"labels": dict(labels)} if labels else {})},
        spec={
            "jobLabel": "app.kubernetes.io/name",
            "namespaceSelector": {"matchNames": [KARPENTER.namespace]},
            "selector": {"matchLabels": {"app.kubernetes.io/name": KARPENTER.name}},
            "podMetricsEndpoints": [
                {
                    "port": "http-metrics",
                    # These have a series for every instance type, zone and capacity type of the region.
                    "metricRelabelings": [
                        {
                            "sourceLabels": ["__name__"],
                            "regex": "karpenter_cloudprovider_instance_type_.*",
                            "action": "drop",
                        }
                    ],
                }
            ],
        },
        opts=opts,
    )
