"""`eks-gpu check`: validates stack files, and shows their slots and cost."""

import textwrap
from collections.abc import Iterator, Sequence
from typing import Annotated

import typer

from eks_gpu.cli.output import counted, print_findings, print_json, shown_path, table
from eks_gpu.cli.stacks import StacksArgument
from eks_gpu.core.terminal import printable
from eks_gpu.plan.cost import CostPlan, slot_hourly_usd
from eks_gpu.plan.platform import PlatformPlan
from eks_gpu.plan.pools.base import BasePoolPlan
from eks_gpu.plan.pools.cpu_pool import CpuPoolPlan
from eks_gpu.plan.pools.pool import PoolPlan
from eks_gpu.stackfile.project import Stack, find_stacks
from eks_gpu.stackfile.review import Review, review_stack

_WIDTH = 80
_POOL_COLUMNS = ("Pool", "Type", "GPUs", "Nodes", "Sharing", "Slots\n/node", "GiB\n/slot", "$/slot\n/hour")
_CPU_POOL_COLUMNS = ("CPU pool", "Type", "CPU", "Nodes", "Free vCPUs\n/node", "Free GiB\n/node", "$/node\n/hour")


def check(
    stacks: StacksArgument = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one line of JSON for each stack.")] = False,
) -> None:
    """Validate stack files, and show their slots and cost. Exits with 1 if a stack is refused.

    It needs no cloud, and never decrypts a secret. It lists up to 100 problems at once, but a check that needs a
    refused value waits until that is fixed. `pulumi preview` and `pulumi up` refuse with the same messages. In GitHub
    Actions each finding also annotates its line.
    """
    refused = False
    for index, stack in enumerate(find_stacks(stacks)):
        review = review_stack(stack)
        refused |= review.plan is None
        if as_json:
            print_json(stack.name, stack.file, review.findings, **(_figures(review.plan) if review.plan else {}))
        else:
            if index:
                print("\n")
            _print_review(stack, review)
    if refused:
        raise typer.Exit(1)


def _figures(plan: PlatformPlan) -> dict[str, object]:
    pools = {
        name: {
            "slotsPerNode": pool.slots_per_node,
            "efaPerNode": pool.efa_per_node,
            "hourlyUsdPerNode": pool.machine.hourly_usd,
        }
        for name, pool in plan.pools.items()
    }
    cpu_pools = {
        name: {
            "cpuPerNode": pool.machine.workload_cpu,
            "memoryGibPerNode": pool.machine.workload_memory_gib,
            "hourlyUsdPerNode": pool.machine.hourly_usd,
        }
        for name, pool in plan.cpu_pools.items()
    }
    monthly = {"min": plan.cost.monthly_min, "max": plan.cost.monthly_max}
    return {"pools": pools, **({"cpuPools": cpu_pools} if cpu_pools else {}), "monthlyUsd": monthly}


def _print_review(stack: Stack, review: Review) -> None:
    if plan := review.plan:
        about = f"{plan.spec.environment}, {plan.spec.region}, Kubernetes {plan.cluster.version}"
        typer.secho(printable(f"{shown_path(stack.file)}  ({about})"), bold=True)
        print("", *_pools(list(plan.pools.values())), sep="\n")
        if plan.cpu_pools:
            print("", table(_CPU_POOL_COLUMNS, map(_cpu_pool_row, plan.cpu_pools.values()), align="<<<>>>>"), sep="\n")
        print("", *_cost(plan), "", sep="\n")
    print_findings(stack.file, review.findings)
    counts = {"error": len(review.errors), "warning": len(review.findings) - len(review.errors)}
    verdict = ["ok" if plan else "refused", *(counted(count, noun) for noun, count in counts.items() if count)]
    if review.findings:
        print()
    typer.secho(printable(f"{stack.name}: {', '.join(verdict)}"), fg="green" if plan else "red", bold=True)


def _pools(pools: Sequence[PoolPlan]) -> Iterator[str]:
    yield table(_POOL_COLUMNS, [row for pool in pools for row in _pool_rows(pool)], align="<<<><>>>")
    if any(pool.sharing.replicas > 1 and pool.sharing.mode != "mps" for pool in pools):
        yield "~ A fair share: time-slicing does not limit a pod's memory."
    for pool in pools:
        if pool.efa_per_node:
            yield f"Pool {pool.name} has {counted(pool.efa_per_node, 'EFA device')} on each node."


def _pool_rows(pool: PoolPlan) -> Iterator[list[str]]:
    machine, sharing = pool.machine.type, pool.sharing
    about = [pool.name, machine.name, f"{machine.gpu_count} {machine.gpu.name}", _nodes(pool)]
    mode = {"whole": "whole", "time-slicing": "sliced", "mps": "MPS", "mig": "MIG"}[sharing.mode]
    times = f"x{sharing.replicas}" if sharing.replicas > 1 else None
    unenforced = "~" if times and sharing.mode != "mps" else ""
    for slot in sharing.slots:
        hourly = slot_hourly_usd(pool, slot)
        yield [
            *about,
            " ".join(filter(None, (mode, slot.profile, times))),
            str(slot.per_node),
            f"{unenforced}{slot.memory_gib:.1f}",
            "unknown" if hourly is None else f"{hourly:.3f}",
        ]
        about = [""] * len(about)


def _cpu_pool_row(pool: CpuPoolPlan) -> list[str]:
    machine = pool.machine
    free = [f"{machine.workload_cpu:.1f}", f"{machine.workload_memory_gib:.1f}"]
    hourly = "unknown" if machine.hourly_usd is None else f"{machine.hourly_usd:.3f}"
    return [pool.name, machine.type.name, machine.type.architecture, _nodes(pool), *free, hourly]


def _nodes(pool: BasePoolPlan) -> str:
    return str(pool.max_nodes) if pool.min_nodes == pool.max_nodes else f"{pool.min_nodes}-{pool.max_nodes}"


def _cost(plan: PlatformPlan) -> Iterator[str]:
    cost, budget = plan.cost, plan.spec.budget
    rows = [(item.name, _usd(item.monthly_min), _usd(item.monthly_max), item.note) for item in cost.items]
    total = (_usd(cost.monthly_min), _usd(cost.monthly_max), f"budget {_usd(budget.monthly_usd)}" if budget else "")
    yield table(("Cost a month", "Minimum", "Maximum", ""), [*rows, ("Total", *total)], align="<>><", width=_WIDTH)
    yield ""
    for note in _cost_notes(cost):
        yield textwrap.fill(note, _WIDTH, break_on_hyphens=False)


def _cost_notes(cost: CostPlan) -> Iterator[str]:
    for block in cost.blocks:
        price = f"about {_usd(block.total_usd)} at the on-demand price" if block.total_usd else "price unknown"
        yield (
            f"Pool {block.pool} is a Capacity Block, prepaid and outside the total and the budget:"
            f" {counted(block.nodes, 'node')} for {block.hours:,.0f} hours, {price}."
        )
    if cost.unpriced:
        yield f"The total leaves out {', '.join(cost.unpriced)}: no price is known."
    yield cost.basis


def _usd(amount: float) -> str:
    return f"${amount:,.0f}"
