"""The jobs that an edit would delete, or that would keep a queue from going."""

from collections.abc import Iterator
from contextlib import suppress

from eks_gpu.live.doctor.way_in import connect
from eks_gpu.live.kube.api import Kubernetes, items_at
from eks_gpu.live.results import Check, Result, UnansweredError
from eks_gpu.live.session import Aws
from eks_gpu.plan.platform import PlatformPlan
from eks_gpu.plan.training.queues import COHORT, KUEUE_API
from eks_gpu.plan.training.runtimes import TRAINER_API

_CHECK = Check("training", "install.training")


def check_doomed_jobs(aws: Aws, plan: PlatformPlan, *, cluster: str) -> Iterator[Result]:
    """Only the cluster knows which teams had a queue. A stack that never had one need not be able to reach it."""

    def results() -> Iterator[Result]:
        yield from _doomed_jobs(connect(aws, cluster), plan)

    if "training" in plan.spec.install.model_fields_set and not plan.spec.install.training:
        yield from _CHECK.attempt(results())
    elif not all(team.has_queue for team in plan.teams.values()):
        with suppress(UnansweredError):
            yield from results()


def _doomed_jobs(api: Kubernetes, plan: PlatformPlan) -> Iterator[Result]:
    queues = {
        one["metadata"]["name"]
        for one in items_at(api, f"/apis/{KUEUE_API}/clusterqueues")
        if one["spec"].get("cohortName") == COHORT
    }
    # A team that goes takes its jobs along. On a shared cluster, the other queues may be another stack's.
    going = queues & {name for name, team in plan.teams.items() if not team.has_queue}
    stays = plan.spec.install.training
    if not (going if stays or plan.spec.cluster.existing else queues):
        return
    # Kueue takes its finalizer off when a job ends, but no longer looks once the job's team has no queue.
    holding = [
        f"kubectl -n {workload['namespace']} delete {owner['kind'].lower()} {owner['name']}"
        for workload in (one["metadata"] for one in items_at(api, f"/apis/{KUEUE_API}/workloads"))
        for owner in workload.get("ownerReferences", ())
        if workload["namespace"] in going and workload.get("finalizers") and (stays or owner["kind"] == "Job")
    ]
    if holding:
        yield _CHECK.failed(
            "The edit removes these jobs' queue, and `pulumi up` would hang on it. Let them end, or delete them.",
            *holding,
        )
    if stays:
        return
    if jobs := items_at(api, f"/apis/{TRAINER_API}/trainjobs"):
        titles = [f"{job['metadata']['namespace']}/{job['metadata']['name']}" for job in jobs]
        yield _CHECK.warning(
            f"`pulumi up` deletes every TrainJob, running or not. There are {len(titles)}: {', '.join(titles[:5])}.",
            "kubectl get trainjobs -A",
        )
    elif not holding:
        yield _CHECK.ok("No job is lost.")
