"""What turning training off would delete."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from eks_gpu.live.results import Check, Result
from eks_gpu.live.session import Aws
from eks_gpu.plan.platform import PlatformPlan
from eks_gpu.plan.training.queues import COHORT, KUEUE_API
from eks_gpu.plan.training.runtimes import TRAINER_API

if TYPE_CHECKING:
    from eks_gpu.live.verify.api import Kubernetes

_CHECK = Check("training", "install.training")


def check_training_off(aws: Aws, plan: PlatformPlan, *, cluster: str) -> Iterator[Result]:
    """Only where the file says `training: false`, since other stacks have no need to reach the cluster's API."""

    def results() -> Iterator[Result]:
        from eks_gpu.live.verify.connection import connect_to_stack  # Kubernetes's client is slow to import

        yield from doomed_jobs(connect_to_stack(cluster, aws.region, aws.settings))

    if "training" in plan.spec.install.model_fields_set and not plan.spec.install.training:
        yield from _CHECK.attempt(results())


def doomed_jobs(api: "Kubernetes") -> Iterator[Result]:
    queues, workloads, jobs = (
        (api.find(f"/apis/{path}") or {"items": []})["items"]
        for path in (f"{KUEUE_API}/clusterqueues", f"{KUEUE_API}/workloads", f"{TRAINER_API}/trainjobs")
    )
    if not any(queue["spec"].get("cohortName") == COHORT for queue in queues):
        return
    # Kueue takes its finalizer off when a job ends.
    plain = [
        (workload["metadata"]["namespace"], owner["name"])
        for workload in workloads
        for owner in workload["metadata"].get("ownerReferences", ())
        if owner["kind"] == "Job" and workload["metadata"].get("finalizers")
    ]
    if plain:
        yield _CHECK.failed(
            "These plain Jobs are in a queue, which cannot go before them. Let them end, or delete them.",
            *(f"kubectl -n {namespace} delete job {name}" for namespace, name in plain),
        )
    if jobs:
        titles = [f"{job['metadata']['namespace']}/{job['metadata']['name']}" for job in jobs]
        yield _CHECK.warning(
            f"`pulumi up` deletes every TrainJob, running or not. There are {len(titles)}: {', '.join(titles[:5])}.",
            "kubectl get trainjobs -A",
        )
    elif not plain:
        yield _CHECK.ok("No job is lost.")
