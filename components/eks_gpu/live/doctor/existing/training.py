"""A Kueue, a Kubeflow Trainer or a JobSet that the cluster has already."""

from collections.abc import Iterator

from eks_gpu.core.versions import KUEUE, TRAINER
from eks_gpu.live.doctor.existing.inhabitants import Inhabitants
from eks_gpu.live.results import Check, Result
from eks_gpu.plan.addons.addon import setting
from eks_gpu.plan.platform import PlatformPlan

# Each chart's controller, and one of its CRDs.
_MARKS = {
    KUEUE: ("kueue", "clusterqueues.kueue.x-k8s.io"),
    TRAINER: ("trainer-controller-manager", "trainjobs.trainer.kubeflow.org"),
}


def training_clashes(there: Inhabitants, plan: PlatformPlan) -> Iterator[Result]:
    if not plan.spec.install.training:
        return
    for chart, (program, crd) in _MARKS.items():
        check = Check("clash", chart.name)
        if others := there.others(there.deployments, program, chart):
            yield check.failed(
                f"The cluster runs {others[0]}, and has room for one. Remove `install.training` and queue jobs there,"
                " with the output `pools`, or have its owner uninstall it."
            )
        elif there.crd(crd) and chart.namespace not in there.namespaces:
            yield check.failed(
                f"The cluster has the CRD {crd} without its controller, and Helm installs over none of another's."
                " Delete that group's CRDs if nothing uses them."
            )
    check, theirs = Check("clash", "JobSet"), there.others(there.deployments, "jobset", TRAINER)
    installs = setting(plan.addons[TRAINER.name].overrides, "jobset", "install") is not False
    if theirs and installs:
        yield check.failed(
            f"The cluster runs {theirs[0]}, and a second would work against it. Set"
            f" `helmValues: {{{TRAINER.name}: {{jobset: {{install: false}}}}}}`."
        )
    elif not (theirs or installs):
        yield check.failed(
            "Trainer needs JobSet, and the cluster runs none. Remove `jobset.install` from `helmValues`."
        )
