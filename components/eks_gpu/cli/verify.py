"""`eks-gpu verify`: does the live cluster match the plan?"""

import sys
from collections.abc import Iterator, Sequence
from typing import Annotated

import typer

from eks_gpu.cli.cluster_options import ContextOption, KubeconfigOption
from eks_gpu.cli.output import CommandError, print_error
from eks_gpu.cli.results import JsonOption, report
from eks_gpu.cli.signals import stops_unwind
from eks_gpu.cli.stacks import StackArgument, accepted
from eks_gpu.live.kube.api import Kubernetes
from eks_gpu.live.kube.connection import connect_to_stack, connect_with
from eks_gpu.live.results import Check, Result, UnansweredError
from eks_gpu.live.session import ProviderSettings
from eks_gpu.live.verify import compare
from eks_gpu.live.verify.nccl import cost_of, obstacle, run_nccl
from eks_gpu.plan.cluster.control_plane import cluster_name
from eks_gpu.plan.platform import PlatformPlan
from eks_gpu.plan.pools.pool import PoolPlan
from eks_gpu.stackfile.project import find_stack


def verify(
    stack: StackArgument,
    nccl: Annotated[bool, typer.Option("--nccl", help="Also run a two-node all-reduce on each EFA pool.")] = False,
    pool: Annotated[list[str] | None, typer.Option(metavar="NAME", help="With --nccl: only this pool.")] = None,
    yes: Annotated[bool, typer.Option("--yes", help="With --nccl: accept the cost without being asked.")] = False,
    kubeconfig: KubeconfigOption = None,
    context: ContextOption = None,
    prometheus_url: Annotated[
        str | None,
        typer.Option(
            metavar="URL", envvar="EKS_GPU_PROMETHEUS_URL", help="Default: through the API server's service proxy."
        ),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """After `pulumi up`: does the cluster match the plan? Exits with 1 on a failure.

    It asks EKS for the stack's cluster, with the same credentials as `doctor`, and uses kubectl's current context only
    if that has the same endpoint. Reaching Prometheus and checking teams' objects need a cluster admin.

    --nccl takes every GPU of two nodes, so it waits if the pool is full. It passes only if NCCL used EFA and the sums
    were right. The job is removed at the end, also after Ctrl-C. If this command is killed outright, the job's own
    deadline frees the nodes after 45 minutes. In the sandbox nothing runs the job, so stop it with Ctrl-C.
    """
    if pool and not nccl:
        raise typer.BadParameter("It chooses where --nccl runs. Add --nccl.", param_hint="--pool")
    found = find_stack(stack)
    plan, config = accepted(found)
    tested = _efa_pools(plan, pool or []) if nccl else []
    cluster = Check("cluster", cluster_name(plan.spec.cluster, project=found.project.name, stack=found.name))

    def results() -> Iterator[Result]:
        try:
            if kubeconfig or context:
                api = connect_with(kubeconfig, context)
            else:
                api = connect_to_stack(cluster.subject, plan.spec.region, ProviderSettings.of(config))
            nodes = api.get("/api/v1/nodes")["items"]
        except UnansweredError as error:
            yield cluster.failed(
                f"{error} Nothing else was checked. It must be deployed, with you in `cluster.admins` and this machine"
                " in `cluster.apiAccess`. --kubeconfig and --context give another way in."
            )
            return
        yield cluster.ok(f"Reached {api.server}{', as the options say' if kubeconfig or context else ''}.")
        yield from compare(api, plan, nodes, prometheus_url=prometheus_url)
        for each in tested:
            yield from _nccl(api, each, plan, agreed=yes)

    report(found.name, results(), as_json=as_json)


def _efa_pools(plan: PlatformPlan, chosen: Sequence[str]) -> list[PoolPlan]:
    pools = {name: pool for name, pool in plan.pools.items() if pool.efa_per_node}
    if not pools:
        raise CommandError("--nccl tests EFA, and no pool has `fabric: efa`. Add one, or leave --nccl out.")
    if unknown := [name for name in chosen if name not in pools]:
        raise CommandError(f"{unknown[0]} is not a pool with `fabric: efa`. Choose from {', '.join(pools)}.")
    return [pools[name] for name in dict.fromkeys(chosen or pools)]


def _nccl(api: Kubernetes, pool: PoolPlan, plan: PlatformPlan, *, agreed: bool) -> Iterator[Result]:
    check = Check("nccl", f"pool {pool.name}")
    if reason := obstacle(pool):
        yield check.skipped(reason)
        return
    # On standard error, so that --json stays JSON.
    print_error(cost_of(pool))
    if not agreed:
        print("Run it? [y/N] ", end="", file=sys.stderr, flush=True)
        answer = sys.stdin.readline()
        if not answer:
            print(file=sys.stderr)
            yield check.failed("Nobody was there to accept the cost, so the test did not run. Add --yes.")
            return
        if answer.strip().lower() not in ("y", "yes"):
            yield check.skipped("You declined the cost.")
            return
    with stops_unwind():
        results = list(run_nccl(api, pool, print_error, plan.spec.registry.mirror))
    yield from results
