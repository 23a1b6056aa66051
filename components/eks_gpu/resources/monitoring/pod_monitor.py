"""Scraping an exporter that runs on each node."""

from collections.abc import Mapping
from typing import Any

import pulumi
from pulumi_kubernetes.apiextensions import CustomResource


def labelled_metadata(name: str, namespace: pulumi.Input[str], labels: Mapping[str, str] | None) -> dict[str, Any]:
    """The API server drops empty labels, and each refresh would then ask for an update."""
    return {"name": name, "namespace": namespace, **({"labels": dict(labels)} if labels else {})}


def node_pod_monitor(
    name: str,
    *,
    exporter: str,
    namespace: pulumi.Input[str],
    labels: Mapping[str, str] | None,
    opts: pulumi.ResourceOptions,
) -> CustomResource:
    """Scrapes the port `metrics` of pods whose app.kubernetes.io/name is `exporter`, as that `job`, by `node`."""
    relabelings = [
        {"sourceLabels": ["__meta_kubernetes_pod_node_name"], "targetLabel": "node", "action": "replace"},
        # Left in place, these would name the exporter as the owner of what it measures.
        {"regex": "namespace|pod|container", "action": "labeldrop"},
    ]
    return CustomResource(
        name,
        api_version="monitoring.coreos.com/v1",
        kind="PodMonitor",
        metadata=labelled_metadata(exporter, namespace, labels),
        spec={
            "jobLabel": "app.kubernetes.io/name",
            "selector": {"matchLabels": {"app.kubernetes.io/name": exporter}},
            "podMetricsEndpoints": [{"port": "metrics", "interval": "15s", "relabelings": relabelings}],
        },
        opts=opts,
    )
