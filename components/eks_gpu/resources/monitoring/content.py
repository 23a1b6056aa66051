"""Our rules, dashboards and exporters, for a Prometheus operator and a Grafana that the user runs."""

import pulumi
import pulumi_kubernetes as k8s

from eks_gpu.observability.dashboards import dashboards
from eks_gpu.plan.addons.addon import Needs
from eks_gpu.plan.install import RULES_NAMESPACE
from eks_gpu.resources.component import Component
from eks_gpu.resources.monitoring.collection import rules_and_exporters
from eks_gpu.resources.monitoring.dashboard import dashboard_config_map


class MonitoringContent(Component):
    """In a namespace of its own, so that nothing is added to the user's."""

    def __init__(self, name: str, needs: Needs, opts: pulumi.ResourceOptions) -> None:
        super().__init__(name, opts)
        spec = needs.monitoring
        level = "privileged" if spec.gpu_processes or needs.has_efa else "restricted"  # the exporters read the host
        namespace = k8s.core.v1.Namespace(
            f"{name}-namespace",
            metadata={"name": RULES_NAMESPACE, "labels": {"pod-security.kubernetes.io/enforce": level}},
            opts=self.child(),
        )
        inside = self.child([namespace])
        rules_and_exporters(name, needs, namespace=RULES_NAMESPACE, labels=spec.labels, opts=inside)
        for key, dashboard in dashboards(has_groups=needs.has_groups).items():
            dashboard_config_map(
                f"{name}-dashboard-{key}", key, dashboard, namespace=RULES_NAMESPACE, spec=spec, opts=inside
            )
        self.publish()
