"""The Helm charts that a stack can install. Each is one module here, and one line in this list."""

from collections.abc import Mapping
from typing import Any

from eks_gpu.core.findings import Report
from eks_gpu.core.spelling import did_you_mean, nearest
from eks_gpu.plan.addons import (
    autoscaler,
    cert_manager,
    efa_plugin,
    gpu_operator,
    karpenter,
    keda,
    kserve,
    kueue,
    leader_worker_set,
    load_balancer,
    prometheus_stack,
    trainer,
)
from eks_gpu.plan.addons.addon import AddonPlan, Needs, plan_addon
from eks_gpu.plan.plain_secrets import check_plain_secrets

ADDONS = [
    karpenter.CRDS,
    karpenter.ADDON,
    prometheus_stack.ADDON,
    gpu_operator.ADDON,
    autoscaler.ADDON,
    efa_plugin.ADDON,
    keda.ADDON,
    load_balancer.ADDON,
    cert_manager.ADDON,
    kserve.CRDS,
    kserve.ADDON,
    leader_worker_set.ADDON,
    kueue.ADDON,
    trainer.ADDON,
]


def plan_addons(needs: Needs, overrides: Mapping[str, Mapping[str, Any]], report: Report) -> dict[str, AddonPlan]:
    """Those that the stack wants, by chart, in the order to install them. `report` is at `helmValues`."""
    charts = {addon.chart.name: addon for addon in ADDONS}
    for chart in sorted(overrides.keys() - charts.keys()):
        fix = did_you_mean(nearest(chart, charts), otherwise=f"The charts are {', '.join(charts)}.")
        report.at(chart).error("unknown-chart", f"No chart named {chart!r} is installed.{fix}")
    plans = {
        chart: plan_addon(addon, needs, overrides.get(chart), report)
        for chart, addon in charts.items()
        if addon.is_wanted(needs)
    }
    for chart, values in overrides.items():
        if values and chart in charts.keys() - plans.keys():
            report.at(chart).warn(
                "unused-values",
                f"These values do nothing: {chart} is installed only for {charts[chart].wanted_by}. Remove them.",
            )
            check_plain_secrets(values, report.at(chart))
    return plans


def platform_namespaces() -> set[str]:
    """Reserved in every stack. Other charts' are only where they are installed: a team may have had one first."""
    return {addon.chart.namespace for addon in (prometheus_stack.ADDON, gpu_operator.ADDON, keda.ADDON)}
