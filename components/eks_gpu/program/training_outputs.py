"""The stack output `training`, and other stacks' view of it."""

from collections.abc import Mapping
from typing import Any, TypedDict

import pulumi

from eks_gpu.hardware.mig import canonical_name
from eks_gpu.plan.platform import PlatformPlan
from eks_gpu.plan.training.admission import runtimes_of
from eks_gpu.plan.training.queues import LOCAL_QUEUE


class RuntimeOutputs(TypedDict):
    pool: str
    profile: str  # empty outside MIG pools
    resource: str
    # What each pod of a job takes.
    slotsPerNode: int
    efaPerNode: int


class QueueOutputs(TypedDict):
    localQueue: str
    clusterQueue: str
    runtimes: list[str]
    mayBorrow: dict[str, dict[str, int]]  # by pool, then by resource


class TrainingOutputs(TypedDict):
    # Both are empty without `install.training`.
    runtimes: dict[str, RuntimeOutputs]
    queues: dict[str, QueueOutputs]  # by team


def training_outputs(plan: PlatformPlan) -> TrainingOutputs:
    runtimes = plan.training_runtimes
    return {
        "runtimes": {
            one.name: {
                "pool": one.pool.name,
                "profile": one.slot.profile or "",
                "resource": one.slot.resource,
                "slotsPerNode": one.slots,
                "efaPerNode": one.efa_devices,
            }
            for one in runtimes
        },
        "queues": {
            name: {
                "localQueue": LOCAL_QUEUE,
                "clusterQueue": name,
                "runtimes": [one.name for one in runtimes_of(team, runtimes)],
                "mayBorrow": {pool: dict(slots) for pool, slots in team.borrowable.items()},
            }
            for name, team in plan.teams.items()
            if team.has_queue
        },
    }


class TrainingReference:
    """The runtimes and queues of a referenced platform."""

    def __init__(self, stack: str, outputs: pulumi.Output[Mapping[str, Any]]) -> None:
        def training(known: Mapping[str, Any]) -> Any:
            if not known.get("training", {}).get("runtimes"):
                raise pulumi.RunError(f"The stack {stack} has no training. Its owner can set `install.training`.")
            return known["training"]

        self._stack = stack
        self._outputs: pulumi.Output[TrainingOutputs] = outputs.apply(training)

    def runtime(self, pool: str, *, profile: str | None = None) -> pulumi.Output[str]:
        """For a TrainJob's `runtimeRef.name`. `profile` picks one of a MIG pool's."""

        def pick(training: TrainingOutputs) -> str:
            runtimes = training["runtimes"]
            here = {one["profile"]: name for name, one in runtimes.items() if one["pool"] == pool}
            if not here:
                pools = ", ".join(sorted({one["pool"] for one in runtimes.values()}))
                raise pulumi.RunError(f"The stack {self._stack} has no GPU pool {pool!r}. It has: {pools}.")
            if profile is None and len(here) == 1:
                return next(iter(here.values()))
            if profile and (name := here.get(canonical_name(profile) or profile)):
                return name
            fix = "Leave `profile` out." if "" in here else f"Pass one of these as `profile`: {', '.join(here)}."
            raise pulumi.RunError(f"The pool {pool} has no such runtime. {fix}")

        return self._outputs.apply(pick)

    def queue(self, team: str) -> pulumi.Output[str]:
        """The LocalQueue in the team's namespace, for the label `kueue.x-k8s.io/queue-name`."""

        def pick(training: TrainingOutputs) -> str:
            if team not in training["queues"]:
                teams = ", ".join(sorted(training["queues"]))
                raise pulumi.RunError(f"The stack {self._stack} has no queue for {team!r}. It has: {teams}.")
            return training["queues"][team]["localQueue"]

        return self._outputs.apply(pick)
