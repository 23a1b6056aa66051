"""What would keep a stack's queues from working."""

from collections.abc import Iterable, Mapping

from eks_gpu.core.findings import Report
from eks_gpu.plan.pools.pool import PoolPlan
from eks_gpu.plan.serving.service import ServicePlan
from eks_gpu.plan.teams.quotas import TeamPlan
from eks_gpu.spec.platform import PlatformSpec


def check_training(
    spec: PlatformSpec,
    pools: Mapping[str, PoolPlan],
    teams: Mapping[str, TeamPlan],
    services: Mapping[str, ServicePlan],
    report: Report,
) -> None:
    """`report` is at the top of the file."""
    for name, team in spec.cluster.teams.items():
        place = report.at("cluster", "teams", name, "borrow")
        if team.borrow and not spec.install.training:
            place.error("needs-training", "Only queued jobs borrow. Set `install: {training: true}`, or remove this.")
        elif team.borrow and not teams[name].borrowable and teams[name].slots.keys() == team.pools.keys():
            place.warn(
                "nothing-to-borrow",
                "No other team has slots to lend on this team's pools. To borrow on a further pool, list it with 0.",
            )
    if not spec.install.training:
        return
    if not any(team.pools for team in spec.cluster.teams.values()):
        report.at("install", "training").error(
            "no-teams", "Jobs wait in a team's queue, and no team has a GPU pool. Add one under `cluster.teams`."
        )
    for pool in pools.values():
        _check_room(pool, teams.values(), services.values(), report.at("gpuPools", pool.name, "nodes"))


def _check_room(pool: PoolPlan, teams: Iterable[TeamPlan], services: Iterable[ServicePlan], report: Report) -> None:
    """Kueue counts quota, not nodes."""
    grants = [team.slots[pool.name] for team in teams if pool.name in team.slots]
    here = [service for service in services if service.pool.name == pool.name]
    for resource, per_node in pool.slots_per_node.items():
        granted = [grant[resource] for grant in grants if grant[resource]]
        served = sum(one.pod.slots * one.spec.most_pods for one in here if one.pod.slot.resource == resource)
        most = per_node * pool.max_nodes
        # One team's quota has a warning of its own.
        if len(granted) + bool(served) > 1 and sum(granted) + served > most:
            report.warn(
                "quota-oversold",
                f"The pool offers {most} of {resource}, and the teams may hold {sum(granted)}"
                + (f" beside Triton's {served}" if served else "")
                + ". So a job can be admitted and get only some of its pods. Raise `max`, or lower the quotas.",
            )
