"""Our rules, exporters and monitors, for whichever Prometheus operator the cluster has."""

from collections.abc import Mapping

import pulumi
import pulumi_kubernetes as k8s

from eks_gpu.core.versions import PYTHON_IMAGE
from eks_gpu.observability.rules import stack_rule_groups
from eks_gpu.plan.addons.addon import Needs, daemon_tolerations
from eks_gpu.resources.monitoring.efa_exporter import EfaExporter
from eks_gpu.resources.monitoring.karpenter_monitor import karpenter_monitor
from eks_gpu.resources.monitoring.pod_monitor import labelled_metadata
from eks_gpu.resources.monitoring.process_exporter import GpuProcessExporter


def rules_and_exporters(
    name: str, needs: Needs, *, namespace: str, labels: Mapping[str, str], opts: pulumi.ResourceOptions
) -> None:
    """`labels` are those by which that Prometheus selects rules and monitors."""
    k8s.apiextensions.CustomResource(
        f"{name}-rules",
        api_version="monitoring.coreos.com/v1",
        kind="PrometheusRule",
        metadata=labelled_metadata("eks-gpu", namespace, labels),
        spec={"groups": stack_rule_groups(needs)},
        opts=opts,
    )
    image = needs.mirror.image(PYTHON_IMAGE)
    if needs.monitoring.gpu_processes:
        GpuProcessExporter(
            f"{name}-processes",
            namespace=namespace,
            tolerations=daemon_tolerations(),
            image=image,
            monitor_labels=labels,
            opts=opts,
        )
    if needs.has_efa:
        EfaExporter(f"{name}-efa", namespace=namespace, image=image, monitor_labels=labels, opts=opts)
    if needs.runs_karpenter:
        karpenter_monitor(f"{name}-karpenter", namespace=namespace, labels=labels, opts=opts)
