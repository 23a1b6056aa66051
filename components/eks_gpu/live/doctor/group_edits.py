"""Whether a pool holds a service's old and new pods at once, as it must when `nodes` is added, changed or removed."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from typing import Any

from eks_gpu.core import names
from eks_gpu.live.doctor import way_in
from eks_gpu.live.doctor.deployed import Deployed
from eks_gpu.live.kube.api import Kubernetes
from eks_gpu.live.results import Check, Result, UnansweredError
from eks_gpu.live.session import Aws
from eks_gpu.plan.node_groups import NodeGroupPlan
from eks_gpu.plan.platform import PlatformPlan
from eks_gpu.plan.serving.groups import SET_API, SET_SUFFIX
from eks_gpu.plan.serving.service import ServicePlan
from eks_gpu.spec.triton import Backend


def check_group_edits(
    aws: Aws, plan: PlatformPlan, groups: Sequence[NodeGroupPlan], live: Deployed
) -> Iterator[Result]:
    # The generation of a Karpenter pool with EFA depends on the account's own zones.
    zones = {group.pool: group.zones for group in groups}
    services = {
        name: replace(service, pool=replace(service.pool, zones=zones.get(service.pool.name, service.pool.zones)))
        for name, service in plan.services.items()
    }
    api = cache(partial(way_in.connect, aws, live.cluster["name"]))
    return stalled_edits(api, replace(plan, services=services), live)


def stalled_edits(connect: Callable[[], Kubernetes], plan: PlatformPlan, live: Deployed) -> Iterator[Result]:
    """The cluster's API is asked only about a pool that cannot simply grow by all of the new pods."""
    for service in plan.services.values():
        pool, size = service.pool, live.size(service.pool.name)
        if service.spec.backend is not Backend.VLLM or pool.sharing.mode != "whole" or not size:
            continue
        if _least_gpus(service) <= max(0, pool.max_nodes - size) * pool.machine.type.gpu_count:
            continue
        check = Check("edit", f"triton.{service.name}.nodes")
        if service.group:
            yield from check.attempt(_room(connect, check, plan, service))
        elif size > 1:
            with suppress(UnansweredError):  # most such services never had `nodes`
                yield from _room(connect, check, plan, service)


def _room(
    connect: Callable[[], Kubernetes], check: Check, plan: PlatformPlan, service: ServicePlan
) -> Iterator[Result]:
    held, new = _at_once(connect(), service)
    if not held:
        return
    pool = service.pool
    others = [one for one in plan.services.values() if one.pool.name == pool.name and one is not service]
    nodes = -(-(held + new + sum(map(_least_gpus, others))) // pool.machine.type.gpu_count)
    if nodes > pool.max_nodes:
        yield check.failed(
            f"Its old pods stay until the new ones are ready, and pool {pool.name} cannot hold both, so `pulumi up`"
            f" would wait and then fail. Raise the pool's nodes.max to {nodes} for this update, or first deploy"
            " `replicas: 0`."
        )


def _at_once(api: Kubernetes, service: ServicePlan) -> tuple[int, int]:
    """The GPUs of the pods that will go, and of those that must be ready before that."""
    home, group = f"namespaces/{service.spec.namespace}", service.group
    if group and (found := api.find(f"/apis/apps/v1/{home}/deployments/{service.name}")):
        return found["spec"]["replicas"] * _gpus_on_pool(found["spec"]["template"], service), _least_gpus(service)
    if (found := api.find(f"/apis/{SET_API}/{home}/leaderworkersets/{service.name}{SET_SUFFIX}")) is None:
        return 0, 0
    old = found["spec"]["leaderWorkerTemplate"]
    held = found["spec"].get("replicas", 1) * old["size"] * _gpus_on_pool(old["workerTemplate"], service)
    if group is None:
        return held, _least_gpus(service)
    # The plan left room for a further group beside groups of the new size.
    is_tighter = old["size"] > group.nodes and not service.rollout.max_unavailable
    return (held, group.nodes * group.gpus) if is_tighter else (0, 0)


def _gpus_on_pool(template: dict[str, Any], service: ServicePlan) -> int:
    """None count on another pool, or on nodes that this update replaces."""
    pod, pool = template["spec"], service.pool
    selector, generation = pod.get("nodeSelector", {}), pool.identity.generation
    if (selector.get(names.POOL_LABEL), selector.get(names.GENERATION_LABEL, generation)) != (pool.name, generation):
        return 0
    return int(pod["containers"][0].get("resources", {}).get("limits", {}).get(names.GPU_RESOURCE, 0))


def _least_gpus(service: ServicePlan) -> int:
    return service.spec.replicas.min * service.spec.nodes * service.spec.gpus
