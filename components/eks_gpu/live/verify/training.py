"""The runtimes, the teams' queues, and the jobs that are admitted and yet have no pods."""

from collections.abc import Iterator

from eks_gpu.core import names
from eks_gpu.core.versions import KUEUE
from eks_gpu.live.kube.api import Kubernetes, Object, condition, holds, items_at, name_of
from eks_gpu.live.results import Check, Result
from eks_gpu.plan.addons.kueue import DEPLOYMENT
from eks_gpu.plan.platform import PlatformPlan
from eks_gpu.plan.teams.quotas import TeamPlan
from eks_gpu.plan.training.queues import KUEUE_API, LOCAL_QUEUE, cluster_queue_spec
from eks_gpu.plan.training.runtimes import TRAINER_API

_DEPLOY = "Run `pulumi up --refresh`."


def check_training(api: Kubernetes, plan: PlatformPlan) -> Iterator[Result]:
    if not plan.spec.install.training:
        return
    yield from Check("training", "Kueue").attempt(_kueue(api))
    yield from Check("training", "runtimes").attempt(_runtimes(api, plan))
    for team in (team for team in plan.teams.values() if team.has_queue):
        yield from Check("training", team.namespace).attempt(_queue(api, team, plan))


def _kueue(api: Kubernetes) -> Iterator[Result]:
    """A queue's status stays as it was when Kueue stops."""
    check = Check("training", "Kueue")
    deployment = api.find(f"/apis/apps/v1/namespaces/{KUEUE.namespace}/deployments/{DEPLOYMENT}")
    if deployment is None:
        yield check.warning(f"It has no Deployment, so nothing admits jobs. {_DEPLOY}")
    elif deployment.get("status", {}).get("readyReplicas"):
        yield check.ok("It runs.")
    else:
        yield check.failed("No pod is ready, so teams can make no job.", f"kubectl -n {KUEUE.namespace} get pods")


def _runtimes(api: Kubernetes, plan: PlatformPlan) -> Iterator[Result]:
    check, planned = Check("training", "runtimes"), [one.name for one in plan.training_runtimes]
    present = set(map(name_of, items_at(api, f"/apis/{TRAINER_API}/clustertrainingruntimes")))
    missing = [name for name in planned if name not in present]
    yield check.failed(f"Missing: {', '.join(missing)}. {_DEPLOY}") if missing else check.ok(f"{', '.join(planned)}.")


def _queue(api: Kubernetes, team: TeamPlan, plan: PlatformPlan) -> Iterator[Result]:
    check, inside = Check("training", team.namespace), f"/apis/{KUEUE_API}/namespaces/{team.namespace}"
    queue = api.find(f"/apis/{KUEUE_API}/clusterqueues/{team.namespace}")
    if queue is None or api.find(f"{inside}/localqueues/{LOCAL_QUEUE}") is None:
        yield check.failed(f"It has no queue. {_DEPLOY}")
    elif _quotas(queue["spec"]) != _quotas(cluster_queue_spec(team)):
        yield check.failed(f"Its queue has other quotas than the stack file. {_DEPLOY}")
    elif not condition(queue, "Active"):
        yield check.warning("Kueue has not read its queue yet.")
    elif not holds(queue, "Active"):
        yield check.failed(f"Its queue admits nothing: {condition(queue, 'Active').get('message')}")
    else:
        admitted, waiting = (queue["status"].get(key, 0) for key in ("admittedWorkloads", "pendingWorkloads"))
        yield check.ok(f"Its queue is active, with {admitted} admitted and {waiting} waiting.")
    for workload in items_at(api, f"{inside}/workloads"):
        if holds(workload, "Admitted") and not (holds(workload, "PodsReady") or holds(workload, "Finished")):
            yield check.warning(
                f"{name_of(workload)} is admitted and lacks pods. Either its nodes are still starting, or pods outside"
                " the queue hold the quota or the nodes.",
                f"kubectl -n {team.namespace} get resourcequotas,pods",
            )
    yield from map(check.warning, _unqueued(api, team, plan))


def _unqueued(api: Kubernetes, team: TeamPlan, plan: PlatformPlan) -> Iterator[str]:
    borrowers = [other for other in plan.teams.values() if other is not team and other.borrowable]
    pods = api.pods(team.namespace) if borrowers else []
    for pool in (pool for pool in team.slots if any(pool in other.borrowable for other in borrowers)):
        held = [
            name_of(pod)
            for pod in pods
            if pod["spec"].get("nodeSelector", {}).get(names.POOL_LABEL) == pool
            and pod["status"]["phase"] in ("Pending", "Running")
            and not any(owner["kind"] == "Job" for owner in pod["metadata"].get("ownerReferences", ()))
        ]
        if held:
            yield (
                f"Kueue does not see {', '.join(held[:3])} on the pool {pool}, and may lend the same slots to another"
                " team. Run such work as a job, or on a pool that nobody borrows on."
            )


def _quotas(spec: Object) -> set[tuple[str, ...]]:
    """The API server may write 1000 as 1k."""
    return {
        (
            flavor["name"],
            one["name"],
            *(str(one.get(key)).replace("k", "000") for key in ("nominalQuota", "borrowingLimit")),
        )
        for group in spec.get("resourceGroups", ())
        for flavor in group["flavors"]
        for one in flavor["resources"]
    }
