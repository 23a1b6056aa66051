"""Scraping the stack's own Karpenter."""

from collections.abc import Mapping

import pulumi
from pulumi_kubernetes.apiextensions import CustomResource

from eks_gpu.core.versions import KARPENTER
from eks_gpu.resources.monitoring.pod_monitor import labelled_metadata


def karpenter_monitor(
    name: str, *, namespace: str, labels: Mapping[str, str], opts: pulumi.ResourceOptions
) -> CustomResource:
    """The chart's own monitor is left out without a word where Karpenter is installed before Prometheus."""
    return CustomResource(
        name,
        api_version="monitoring.coreos.com/v1",
        kind="PodMonitor",
        metadata=labelled_metadata(KARPENTER.name, namespace, labels),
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
