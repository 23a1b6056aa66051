"""The CEL rules for a team's pods. A quota sees only how many slots a pod asks for; these tie them to their pool."""

import json
from collections.abc import Iterator

from eks_gpu.core import names
from eks_gpu.plan.teams.quotas import TeamPlan, queued_priority_class
from eks_gpu.spec.pool import Taint, TaintEffect

_TOLERATIONS = "object.spec.?tolerations.orValue([])"
MADE_BY_A_JOB = "object.metadata.?ownerReferences.orValue([]).exists(owner, owner.kind == 'Job')"


def asks_for_slots(limits: str) -> str:
    return (
        f"{limits}.exists(limits, limits.exists(name, name.startsWith('nvidia.com/')"
        " && quantity(string(limits[name])).isGreaterThan(quantity('0'))))"
    )


VARIABLES = {
    "limits": (
        "(object.spec.containers + object.spec.?initContainers.orValue([]))"
        ".filter(c, has(c.resources) && has(c.resources.limits)).map(c, c.resources.limits)"
    ),
    "asksForSlots": asks_for_slots("variables.limits"),
    "toleratesGpus": f"{_TOLERATIONS}.exists(t, t.?key.orValue('') in ['', '{names.GPU_RESOURCE}'])",
    "pool": f"object.spec.?nodeSelector[?'{names.POOL_LABEL}'].orValue('')",
    "priorityClass": "object.spec.?priorityClassName.orValue('')",
}


def pod_rules(team: TeamPlan) -> list[tuple[str, str]]:
    """Each is an expression that must hold, and what its pod's owner is told otherwise."""
    pools = sorted(team.slots)
    offered = [f"{pool}: {resource}" for pool in pools for resource in team.slots[pool]]
    class_prefix = names.pool_priority_class("")
    queued = f"'{queued_priority_class('<pool>')}'".replace("<pool>", "' + variables.pool + '")
    or_queued = f" || variables.priorityClass == {queued}" if team.has_queue else ""
    return [
        (
            f"!variables.asksForSlots || variables.pool in {json.dumps(pools)}",
            f"A pod that asks for a GPU must have the node selector {names.POOL_LABEL}, naming a pool of this team's:"
            f" {', '.join(pools) or 'it has none'}.",
        ),
        (
            "!variables.asksForSlots || variables.limits.all(limits, limits.all(name, !name.startsWith('nvidia.com/')"
            f" || variables.pool + ': ' + name in {json.dumps(offered)}))",
            f"Ask for a resource that the pool offers ({', '.join(offered) or 'none'}).",
        ),
        (
            f"!variables.asksForSlots || !(variables.pool in {json.dumps(team.pools_to_tell_apart)})"
            f" || variables.priorityClass == '{class_prefix}' + variables.pool{or_queued}",
            f"This team has a quota on each of several pools. Set priorityClassName to {class_prefix}<pool>.",
        ),
        (
            "variables.asksForSlots || !variables.toleratesGpus",
            "A pod that asks for no GPU slot may not run on GPU nodes. Request a slot, or remove the toleration.",
        ),
        (
            "object.spec.?nodeName.orValue('') == ''",
            f"nodeName would pass by the scheduler and the pools' taints. Use the node selector {names.POOL_LABEL}.",
        ),
        (
            "!variables.priorityClass.startsWith('system-')",
            "A system priority would evict other teams' pods. Remove priorityClassName.",
        ),
        *_cpu_pool_rules(team),
        *_queue_rules(team),
    ]


def _queue_rules(team: TeamPlan) -> Iterator[tuple[str, str]]:
    if team.has_queue:
        # A team can write any owner into a pod, but not a Job's status.
        is_controller = "authorizer.group('batch').resource('jobs').subresource('status').check('update').allowed()"
        yield (
            f"!(variables.priorityClass in {json.dumps([queued_priority_class(pool) for pool in team.slots])})"
            f" || {MADE_BY_A_JOB} && {is_controller}",
            f"This priority class is for the pods of queued jobs. Use {names.pool_priority_class('<pool>')}.",
        )


def _cpu_pool_rules(team: TeamPlan) -> Iterator[tuple[str, str]]:
    own = list(team.cpu_pools)
    if team.closed_cpu_pools:
        choices = f"This team's CPU pools: {', '.join(own) or 'it has none'}. An admin can add one to its `cpuPools`."
        yield (
            f"!(variables.pool in {json.dumps(team.closed_cpu_pools)})",
            f"The node selector {names.POOL_LABEL} names a CPU pool that is not this team's. {choices}",
        )
        yield (
            f"variables.pool != '' || {_TOLERATIONS}.all(t, t.?key.orValue('') != '{names.POOL_LABEL}'"
            f" || t.?value.orValue('') in {json.dumps(own)})",
            f"A toleration of {names.POOL_LABEL} must have a pool of this team's as its value. {choices}",
        )
    for pool, taints in team.cpu_pools.items():
        keeping_out = [taint for taint in taints if taint.effect is not TaintEffect.PREFER_NO_SCHEDULE]
        written = ", ".join(f'{{key: {taint.key}, value: "{taint.value}"}}' for taint in keeping_out)
        yield (
            f"variables.pool != '{pool}' || {' && '.join(map(_tolerates, keeping_out))}",
            f"This pod would wait for ever, since the pool {pool} is tainted. Add `tolerations: [{written}]`.",
        )


def _tolerates(taint: Taint) -> str:
    return (
        f"{_TOLERATIONS}.exists(t, t.?key.orValue('') == '{taint.key}'"
        f" && t.?effect.orValue('') in ['', '{taint.effect.value}']"
        f" && (t.?operator.orValue('') == 'Exists' || t.?value.orValue('') == '{taint.value}'))"
    )
