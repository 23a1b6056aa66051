"""The admission policies that make Kueue and the teams' ResourceQuotas agree.

Kueue counts only jobs, and reads no ResourceQuota. A ResourceQuota counts every pod, but one at a time.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from eks_gpu.core import names
from eks_gpu.plan.teams.admission import MADE_BY_A_JOB, VARIABLES
from eks_gpu.plan.teams.quotas import UNQUEUED_SUFFIX, TeamPlan, pool_quota
from eks_gpu.plan.training.queues import LOCAL_QUEUE, QUEUE_LABEL
from eks_gpu.plan.training.runtimes import Runtime


@dataclass(frozen=True)
class Policy:
    key: str  # ends its resources' names, so it must never change
    namespaces: Sequence[str]
    group: str
    resource: str
    rules: Sequence[tuple[str, str]]  # each an expression that must hold, and what its object's owner is told otherwise
    variables: Mapping[str, str] = field(default_factory=dict)
    operations: Sequence[str] = ("CREATE",)
    applies: str = "true"
    quotas: Mapping[str, Any] | None = None  # which of the namespace's ResourceQuotas it is run with, as `params`

    @property
    def name(self) -> str:
        return f"eks-gpu-training.{self.key}"


def training_policies(teams: Sequence[TeamPlan], runtimes: Sequence[Runtime]) -> Iterator[Policy]:
    yield _whole_jobs([team.namespace for team in teams])
    for team in teams:
        yield _train_jobs(team, [runtime.name for runtime in runtimes_of(team, runtimes)])
        yield from (_unqueued_pods(team, pool) for pool in team.borrowable)


def runtimes_of(team: TeamPlan, runtimes: Sequence[Runtime]) -> list[Runtime]:
    return [one for one in runtimes if team.most(one.pool.name).get(one.slot.resource)]


def _number(amount: str) -> str:
    return f"quantity(string({amount})).asApproximateFloat()"


def _asked(pod: str, resource: str) -> str:
    """What a pod's containers request together. A limit stands for a missing request."""
    amount = f"c.?resources.?requests[?{resource}].or(c.?resources.?limits[?{resource}]).orValue('0')"
    return f"{pod}.containers.map(c, {_number(amount)}).sum()"


def _used(key: str) -> str:
    return _number(f"params.?status.?used[?{key}].orValue('0')")


def _whole_jobs(namespaces: Sequence[str]) -> Policy:
    """Holds back a job that Kueue has admitted, until its quotas have room for every pod. Its controller retries."""
    wanted = f"variables.pods * {_asked('variables.pod', 'key.substring(9)')}"
    room = f"{_number('params.spec.hard[key]')} - {_used('key')}"
    return Policy(
        "whole-jobs",
        namespaces,
        "batch",
        "jobs",
        [
            (
                "!(variables.counted || variables.besideUnqueued) || params.spec.hard.all(key,"
                f" !key.startsWith('requests.') || {wanted} <= [{room} + 0.0001, 0.0].max()"
                f" || !variables.counted && {_used('key')} == 0.0)",
                "The team's quota has no room for all of this job's pods beside those that run, so none starts. See"
                " `kubectl describe resourcequota`.",
            )
        ],
        variables={
            "pod": "object.spec.template.spec",
            "pods": "double([object.spec.parallelism, object.spec.?completions.orValue(100000)].min())",
            "counted": (
                "!has(params.spec.scopes) && params.spec.?scopeSelector.?matchExpressions.orValue([]).all(e,"
                " e.scopeName == 'PriorityClass' && e.operator in ['In', 'NotIn']"
                " && (variables.pod.?priorityClassName.orValue('') in e.values) == (e.operator == 'In'))"
            ),
            # Kueue takes the slots of such pods for idle, and would never ask a job that sits in their place to go.
            "besideUnqueued": (
                f"params.metadata.name == '{pool_quota('')}' + variables.pod.?nodeSelector[?'{names.POOL_LABEL}']"
                f".orValue('') + '{UNQUEUED_SUFFIX}'"
            ),
        },
        operations=("CREATE", "UPDATE"),
        applies="!object.spec.?suspend.orValue(false) && (oldObject == null || oldObject.spec.?suspend.orValue(false))",
        quotas={"selector": {}},
    )


def _unqueued_pods(team: TeamPlan, pool: str) -> Policy:
    """The same, when the job came first. Only what Kueue can take back may go beyond a team's own slots."""

    def fits(resource: str, own: int) -> str:
        asked = _asked("object.spec", repr(resource))
        return f"{asked} == 0.0 || {asked} + {_used(repr(f'requests.{resource}'))} <= {own}.0"

    return Policy(
        f"{team.namespace}.{pool}",
        [team.namespace],
        "",
        "pods",
        [
            (
                fits(resource, own),
                f"With this pod the team would hold more than its own {own} of {resource} on the pool {pool}, and only"
                " a queued job may borrow. Stop a job or a pod, or ask for a larger quota.",
            )
            for resource, own in team.slots[pool].items()
        ],
        applies=f"{VARIABLES['pool']} == '{pool}' && !({MADE_BY_A_JOB})",
        quotas={"name": pool_quota(pool if pool in team.pools_to_tell_apart else None)},
    )


def _train_jobs(team: TeamPlan, runtimes: Sequence[str]) -> Policy:
    return Policy(
        f"{team.namespace}.jobs.train",
        [team.namespace],
        "trainer.kubeflow.org",
        "trainjobs",
        [
            (
                f"object.metadata.?labels[?'{QUEUE_LABEL}'].orValue('') == '{LOCAL_QUEUE}'",
                f"A job must wait in the team's queue. Set the label {QUEUE_LABEL} to {LOCAL_QUEUE}.",
            ),
            (
                f"object.spec.runtimeRef.name in {json.dumps(runtimes)}",
                f"Set runtimeRef.name to a runtime that this team has slots for: {', '.join(runtimes) or 'none'}.",
            ),
            ("object.spec.?trainer.?image.orValue('') != ''", "The runtimes have no image. Set trainer.image."),
            (
                "!variables.resources.hasValue() || variables.limits.exists(name, name.startsWith('nvidia.com/'))",
                "Kueue and Trainer count a job's GPUs from resourcesPerNode, where it has that. Add the pool's"
                " resource, such as nvidia.com/gpu, to its limits.",
            ),
            (
                f"!variables.resources.hasValue() || '{names.GPU_RESOURCE}' in variables.limits"
                " || has(object.spec.trainer.numProcPerNode)",
                "On a MIG instance, Trainer would start a process for each CPU. Set trainer.numProcPerNode to 1.",
            ),
        ],
        variables={
            "resources": "object.spec.?trainer.?resourcesPerNode",
            "limits": "object.spec.?trainer.?resourcesPerNode.?limits.orValue({})",
        },
    )
