"""Whether the cluster's LeaderWorkerSet CRD is new enough. Helm neither upgrades it nor removes it."""

from typing import Any

from eks_gpu.core.versions import LEADER_WORKER_SET
from eks_gpu.live.kube.api import Kubernetes
from eks_gpu.live.results import Check, Result
from eks_gpu.plan.addons.addon import setting
from eks_gpu.plan.serving.groups import RESTART_POLICY

SET_CRD = "leaderworkersets.leaderworkerset.x-k8s.io"


def outdated_definition(api: Kubernetes, check: Check) -> list[Result]:
    """Empty too where there is none."""
    crd = api.find(f"/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{SET_CRD}")
    if crd is None or any(map(_has_what_we_use, crd["spec"]["versions"])):
        return []
    chart = LEADER_WORKER_SET
    return [
        check.failed(
            "The cluster's LeaderWorkerSet CRD is too old for a service with `nodes`, and Helm never upgrades it.",
            f"helm pull {chart.repository}/{chart.name} --version {chart.version} --untar",
            f"kubectl apply --server-side --force-conflicts -f {chart.name}/crds",
        )
    ]


def _has_what_we_use(version: dict[str, Any]) -> bool:
    def field(*names: str) -> object:
        return setting(version["schema"]["openAPIV3Schema"], *(step for name in names for step in ("properties", name)))

    if field("spec") is None:  # it takes anything
        return True
    policies = setting(field("spec", "leaderWorkerTemplate", "restartPolicy"), "enum")
    # Without the second, Pulumi would take the last update's verdict for this one's.
    return isinstance(policies, list) and RESTART_POLICY in policies and bool(field("status", "observedGeneration"))
