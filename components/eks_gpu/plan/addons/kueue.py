"""Kueue, which starts a team's job once its whole quota is free."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from eks_gpu.core.names import NAMESPACE_LABEL
from eks_gpu.core.versions import KUEUE
from eks_gpu.plan.addons.addon import Addon, Needs, Values
from eks_gpu.plan.addons.chart_images import REPOSITORY_ALONE, ChartImage, when
from eks_gpu.plan.addons.reliance import Reliance, on, unset, unset_or
from eks_gpu.plan.merging import theirs_alone

DEPLOYMENT = "kueue-controller-manager"
AGGREGATED_ROLES = ("kueue-batch-admin-role", "kueue-batch-user-role")
# Enough for a node to start and to pull a large image. After it, a job that lacks a pod goes back to its queue.
PODS_READY_MINUTES = 30


def _configuration(needs: Needs) -> Values:
    teams = sorted(name for name, team in needs.teams.items() if team.pools)
    return {
        "apiVersion": "config.kueue.x-k8s.io/v1beta2",
        "kind": "Configuration",
        "leaderElection": {"leaderElect": True},
        "metrics": {"enableClusterQueueResources": True},
        # The chart gives its webhooks this selector too.
        "managedJobsNamespaceSelector": {
            "matchExpressions": [{"key": NAMESPACE_LABEL, "operator": "In", "values": teams}]
        },
        # With pods, Deployments or StatefulSets here, none could be made while Kueue is down.
        "integrations": {"frameworks": ["batch/job", "jobset.x-k8s.io/jobset", "trainer.kubeflow.org/trainjob"]},
        # The queues count slots alone.
        "resources": {"quotaCheckStrategy": "IgnoreUndeclared"},
        "waitForPodsReady": {"timeout": f"{PODS_READY_MINUTES}m"},
    }


def _values(needs: Needs) -> Values:
    apart = {
        "maxSkew": 1,
        "topologyKey": "kubernetes.io/hostname",
        "whenUnsatisfiable": "ScheduleAnyway",
        "labelSelector": {"matchLabels": {"app.kubernetes.io/name": KUEUE.name}},
        "matchLabelKeys": ["pod-template-hash"],  # every install rolls them once
    }
    return {
        "controllerManager": {
            # The chart always registers an aggregated API, and while that is down no namespace finishes deleting.
            "replicas": 2,
            "topologySpreadConstraints": [apart],
            "podDisruptionBudget": {"enabled": True},
            "manager": {"priorityClassName": "system-cluster-critical", "resources": {"requests": {"cpu": "100m"}}},
        },
        "managerConfig": {"controllerManagerConfigYaml": json.dumps(_configuration(needs), indent=2)},
    }


def _reliances(needs: Needs, values: Mapping[str, Any]) -> Iterator[Reliance]:
    yield Reliance(
        "This text replaces the whole of Kueue's configuration, which keeps its webhooks to the teams' jobs and lets a"
        " job ask for more than slots.",
        {"managerConfig.controllerManagerConfigYaml": None},
        fix="Remove it, or start from the text that `eks-gpu render` shows, and keep its list of teams up to date.",
    )
    yield Reliance("No job of a team could be made or started.", {"controllerManager.replicas": on})
    yield Reliance(
        "Prometheus and `verify` find Kueue by its name.",
        {"nameOverride": unset_or(KUEUE.name), "fullnameOverride": unset_or(KUEUE.name)},
    )
    yield Reliance("eks-gpu has a monitor for Kueue, so every series would come twice.", {"enablePrometheus": unset})


def _images(needs: Needs) -> list[ChartImage]:
    home, tag = "registry.k8s.io/kueue", f"v{KUEUE.version}"
    return [
        ChartImage("controllerManager.manager.image", REPOSITORY_ALONE, f"{home}/kueue", "", tag),
        *(
            ChartImage(
                f"kueueViz.{part}.image", REPOSITORY_ALONE, f"{home}/kueueviz-{part}", "", tag, when("enableKueueViz")
            )
            for part in ("backend", "frontend")
        ),
    ]


ADDON = Addon(
    KUEUE,
    "kueue",
    _values,
    is_wanted=lambda needs: needs.install.training,
    wanted_by="a stack with `install.training`",
    reliances=_reliances,
    lists={"topologySpreadConstraints": theirs_alone},  # Kubernetes refuses two of one kind
    images=_images,
)
