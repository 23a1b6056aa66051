"""Runs a pool's NCCL all-reduce job, and removes it whatever happens."""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress

from eks_gpu.core.registries import NO_MIRROR, Mirror
from eks_gpu.core.versions import NCCL_TESTS_GPUS
from eks_gpu.live.kube.api import Kubernetes, Object, condition, holds, labels_of, name_of, why_not_ready
from eks_gpu.live.results import Check, Result, UnansweredError
from eks_gpu.plan.pools.nccl import DEADLINE_MINUTES, NODES, nccl_manifests
from eks_gpu.plan.pools.pool import PoolPlan

_IDLE_MINUTES = 10  # until the autoscaler removes an empty node
_POLL_SECONDS = 2
_SILENCE_SECONDS = 120
_COLLECTIONS = {"Service": "/api/v1/namespaces/{}/services", "Job": "/apis/batch/v1/namespaces/{}/jobs"}


def obstacle(pool: PoolPlan) -> str | None:
    if pool.max_nodes < NODES:
        return f"The test needs {NODES} nodes. Raise the pool's `nodes.max`."
    if (gpu := pool.machine.type.gpu).compute_capability not in NCCL_TESTS_GPUS:
        return f"The test's image has no kernels for the {gpu.name}. Run the job from `render` with one that has."
    return None if pool.block_phase in (None, "running") else "The pool's Capacity Block is not running."


def cost_of(pool: PoolPlan) -> str:
    nodes, hourly = f"The test of {pool.name} takes {NODES} {pool.machine.type.name} nodes", pool.machine.hourly_usd
    if pool.spec.capacity.reservation_id:
        return f"{nodes} for up to {DEADLINE_MINUTES} minutes. They are reserved, so it costs nothing more."
    if hourly is None:
        return f"{nodes} for up to {DEADLINE_MINUTES} minutes. Their price is not known."
    most = NODES * hourly * (DEADLINE_MINUTES + _IDLE_MINUTES) / 60
    return (
        f"{nodes}, at ${NODES * hourly:,.2f} an hour on demand. That is about ${most:,.0f} if it needs all of its"
        f" {DEADLINE_MINUTES} minutes and the nodes then idle for {_IDLE_MINUTES}."
    )


def run_nccl(
    api: Kubernetes, pool: PoolPlan, say: Callable[[str], None], mirror: Mirror = NO_MIRROR
) -> Iterator[Result]:
    check, manifests = Check("nccl", f"pool {pool.name}"), nccl_manifests(pool, mirror)
    job = manifests[-1]
    removal = f"kubectl -n {job['metadata']['namespace']} delete job,service {name_of(job)} --ignore-not-found"
    made: list[Object] = []
    try:
        for manifest in manifests:
            made.append(manifest)  # first, since a request that was cut off may still have arrived
            api.text("POST", _collection(manifest), manifest)
        result = _verdict(api, check, job, _follow(api, job, say))
    except UnansweredError as error:
        if error.code == "409":
            made.pop()  # someone else's
            result = check.failed("Another run is under way, or was left behind. Wait for it, or remove it:", removal)
        else:
            result = check.failed(f"The test did not run to its end. {error}")
    finally:
        left = [manifest for manifest in reversed(made) if not _delete(api, manifest)]
        if left:
            say(f"The job may still hold its nodes. Remove it: {removal}")
    yield result
    if left:
        yield check.failed("The job could not be removed, and may still hold its nodes:", removal)


def _collection(manifest: Object) -> str:
    return _COLLECTIONS[manifest["kind"]].format(manifest["metadata"]["namespace"])


def _delete(api: Kubernetes, manifest: Object) -> bool:
    try:
        # By default a Job's pods outlive it.
        api.text("DELETE", f"{_collection(manifest)}/{name_of(manifest)}?propagationPolicy=Background")
    except UnansweredError as error:
        return error.code == "404"
    return True


def _pods(api: Kubernetes, job: Object) -> list[Object]:
    return sorted(api.pods(job["metadata"]["namespace"], labels_of(job)), key=name_of)


def _follow(api: Kubernetes, job: Object, say: Callable[[str], None]) -> Object:
    """The job once it has ended, which its deadline makes sure of."""
    said, heard = "", time.monotonic()
    while True:
        try:
            live, pods = api.get(f"{_collection(job)}/{name_of(job)}"), _pods(api, job)
        except UnansweredError as error:
            # A short break in the connection must not waste the nodes that have been paid for.
            if error.code == "404" or time.monotonic() - heard > _SILENCE_SECONDS:
                raise
        else:
            if any(holds(live, end) for end in ("Complete", "Failed", "FailureTarget")):
                return live
            heard = time.monotonic()
            state = "\n".join(f"{name_of(pod)} {'runs' if holds(pod, 'Ready') else why_not_ready(pod)}" for pod in pods)
            if state and state != said:
                say(said := state)
        time.sleep(_POLL_SECONDS)


def _verdict(api: Kubernetes, check: Check, job: Object, ended: Object) -> Result:
    pods = _pods(api, job)
    if holds(ended, "Complete"):
        # The job's script exits with 0 only after it has found EFA and the right sums in NCCL's log.
        lines = [line.strip("# ") for pod in pods[:1] for line in _last_lines(api, pod) if "bus bandwidth" in line]
        return check.ok(" ".join(["The all-reduce ran over EFA.", *(f"{line} GB/s." for line in lines)]))
    end = condition(ended, "Failed") or condition(ended, "FailureTarget")
    if end.get("reason") == "DeadlineExceeded":
        return check.failed(f"It did not end within {DEADLINE_MINUTES} minutes. If no node came, run `eks-gpu doctor`.")
    failed = [pod for pod in pods if pod["status"]["phase"] == "Failed"]
    lines = [line for pod in failed for line in _last_lines(api, pod)[-5:]]
    return check.failed(" ".join([line for line in lines if line.startswith("FAILED")] or ["The job failed.", *lines]))


def _last_lines(api: Kubernetes, pod: Object) -> list[str]:
    with suppress(UnansweredError):
        path = f"/api/v1/namespaces/{pod['metadata']['namespace']}/pods/{name_of(pod)}/log?tailLines=20"
        if log := api.text("GET", path):
            return log.splitlines()
    # With its node gone, the pod's status still holds the end of the log.
    states = [container.get("state", {}) for container in pod["status"].get("containerStatuses", [])]
    return [line for state in states for line in state.get("terminated", {}).get("message", "").splitlines()]
