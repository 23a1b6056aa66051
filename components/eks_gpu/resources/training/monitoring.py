"""Scraping Kueue, and the alerts and the dashboard that read its series."""

import pulumi
from pulumi_kubernetes.apiextensions import CustomResource

from eks_gpu.core.versions import KUEUE, PROMETHEUS_STACK
from eks_gpu.observability.dashboards.grafana import to_json
from eks_gpu.observability.dashboards.training import TRAINING
from eks_gpu.observability.training import training_groups
from eks_gpu.plan.install import RULES_NAMESPACE
from eks_gpu.resources.monitoring.dashboard import dashboard_config_map
from eks_gpu.resources.monitoring.pod_monitor import labelled_metadata
from eks_gpu.spec.platform import PlatformSpec

_OPERATOR_API = "monitoring.coreos.com/v1"


def monitor_kueue(name: str, spec: PlatformSpec, opts: pulumi.ResourceOptions) -> None:
    """Beside our other rules. The chart's own monitor cannot take the labels that a user's Prometheus looks for."""
    monitoring = spec.monitoring
    namespace = PROMETHEUS_STACK.namespace if spec.install.monitoring else RULES_NAMESPACE
    metadata = labelled_metadata("eks-gpu-training", namespace, monitoring.labels)
    endpoint = {
        "port": "https",
        "scheme": "https",
        # Kueue answers any account that may read /metrics, with a certificate that it signs itself.
        "bearerTokenFile": "/var/run/secrets/kubernetes.io/serviceaccount/token",
        "tlsConfig": {"insecureSkipVerify": True},
    }
    service = {"app.kubernetes.io/name": KUEUE.name, "app.kubernetes.io/component": "metrics-service"}
    CustomResource(
        name,
        api_version=_OPERATOR_API,
        kind="ServiceMonitor",
        metadata=metadata,
        spec={
            "jobLabel": "app.kubernetes.io/name",
            "namespaceSelector": {"matchNames": [KUEUE.namespace]},
            "selector": {"matchLabels": service},
            "endpoints": [endpoint],
        },
        opts=opts,
    )
    CustomResource(
        name,
        api_version=_OPERATOR_API,
        kind="PrometheusRule",
        metadata=metadata,
        spec={"groups": training_groups(runbook_url=monitoring.alerts.runbook_url)},
        opts=opts,
    )
    dashboard_config_map(
        f"{name}-dashboard", TRAINING.key, to_json(TRAINING), namespace=namespace, spec=monitoring, opts=opts
    )
