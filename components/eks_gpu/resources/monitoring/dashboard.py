"""A dashboard for whichever Grafana the cluster has."""

import json
from collections.abc import Mapping
from typing import Any

import pulumi
import pulumi_kubernetes as k8s

from eks_gpu.plan.addons.prometheus_stack import FOLDER_ANNOTATION
from eks_gpu.spec.monitoring import MonitoringSpec


def dashboard_config_map(
    name: str, key: str, model: Mapping[str, Any], *, namespace: str, spec: MonitoringSpec, opts: pulumi.ResourceOptions
) -> None:
    k8s.core.v1.ConfigMap(
        name,
        metadata={
            "name": f"eks-gpu-dashboard-{key}",
            "namespace": namespace,
            "labels": dict(spec.dashboard_labels) or {"grafana_dashboard": "1"},
            "annotations": {FOLDER_ANNOTATION: "GPU"},
        },
        # Grafana's sidecar writes every ConfigMap's files to one folder.
        data={f"eks-gpu-{key}.json": json.dumps(model, sort_keys=True)},
        opts=opts,
    )
