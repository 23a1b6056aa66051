"""Our rules, dashboards and exporters, for a Prometheus operator and a Grafana that the user runs."""

import pulumi
import pulumi_kubernetes as k8s

from eks_gpu.core.versions import PYTHON_IMAGE
from eks_gpu.observability.dashboards import dashboards
from eks_gpu.observability.rules import stack_rule_groups
from eks_gpu.plan.addons.addon import Needs, daemon_tolerations
from eks_gpu.plan.install import RULES_NAMESPACE
from eks_gpu.resources.component import Component
from eks_gpu.resources.monitoring.dashboard import dashboard_config_map
from eks_gpu.resources.monitoring.efa_exporter import EfaExporter
from eks_gpu.resources.monitoring.karpenter_monitor import karpenter_monitor
from eks_gpu.resources.monitoring.pod_monitor import labelled_metadata
from eks_gpu.resources.monitoring.process_exporter import GpuProcessExporter


class MonitoringContent(Component):
    """In a namespace of its own, so that nothing is added to the user's."""

    def __init__(self, name: str, needs: Needs, opts: pulumi.ResourceOptions) -> None:
        super().__init__(name, opts)
        spec, exporter_image = needs.monitoring, needs.mirror.image(PYTHON_IMAGE)
        has_efa = any(pool.efa_per_node for pool in needs.pools)
        level = "privileged" if spec.gpu_processes or has_efa else "restricted"  # the exporters read the host
        namespace = k8s.core.v1.Namespace(
            f"{name}-namespace",
            metadata={"name": RULES_NAMESPACE, "labels": {"pod-security.kubernetes.io/enforce": level}},
            opts=self.child(),
        )
        inside = self.child([namespace])
        k8s.apiextensions.CustomResource(
            f"{name}-rules",
            api_version="monitoring.coreos.com/v1",
            kind="PrometheusRule",
            metadata=labelled_metadata("eks-gpu", RULES_NAMESPACE, spec.labels),
            spec={"groups": stack_rule_groups(needs)},
            opts=inside,
        )
        for key, dashboard in dashboards(has_groups=needs.has_groups).items():
            dashboard_config_map(
                f"{name}-dashboard-{key}", key, dashboard, namespace=RULES_NAMESPACE, spec=spec, opts=inside
            )
        if spec.gpu_processes:
            GpuProcessExporter(
                f"{name}-processes",
                namespace=RULES_NAMESPACE,
                tolerations=daemon_tolerations(),
                image=exporter_image,
                monitor_labels=spec.labels,
                opts=inside,
            )
        if has_efa:
            EfaExporter(
                f"{name}-efa", namespace=RULES_NAMESPACE, image=exporter_image, monitor_labels=spec.labels, opts=inside
            )
        if needs.runs_karpenter:
            karpenter_monitor(f"{name}-karpenter", namespace=RULES_NAMESPACE, labels=spec.labels, opts=inside)
        self.publish()
