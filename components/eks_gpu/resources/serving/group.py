"""The LeaderWorkerSet of a service with `nodes`."""

from collections.abc import Mapping

import pulumi
from pulumi_kubernetes.apiextensions import CustomResource
from pulumi_kubernetes.core import v1 as core
from pydantic.alias_generators import to_camel

from eks_gpu.plan.serving import ServicePlan
from eks_gpu.plan.serving.groups import RESTART_POLICY, SET_API, SET_KIND, Group
from eks_gpu.resources.serving.pod import selector

# Every group is ready and up to date. With a JSONPath, the provider first waits for the controller to see the change.
ALL_GROUPS_READY = "jsonpath={.status.conditions[?@.type=='Available'].status}=True"
_FREE_KEYS = ("labels", "annotations", "node_selector", "match_labels", "requests", "limits")


def leader_worker_set(
    name: str,
    plan: ServicePlan,
    group: Group,
    *,
    leader: core.PodTemplateSpecArgsDict,
    worker: core.PodTemplateSpecArgsDict,
    annotations: Mapping[str, str],
    opts: pulumi.ResourceOptions,
) -> CustomResource:
    pace = {"maxSurge": plan.rollout.max_surge, "maxUnavailable": plan.rollout.max_unavailable}
    return CustomResource(
        name,
        api_version=SET_API,
        kind=SET_KIND,
        metadata={
            "name": group.name,
            "namespace": plan.spec.namespace,
            "labels": selector(plan),
            "annotations": annotations,
        },
        spec={
            **({} if plan.scaling else {"replicas": plan.spec.replicas.max}),
            "startupPolicy": "LeaderCreated",  # a leader is not ready before its workers run
            "rolloutStrategy": {"type": "RollingUpdate", "rollingUpdateConfiguration": pace},
            "leaderWorkerTemplate": {
                "size": group.nodes,
                "restartPolicy": RESTART_POLICY,
                "leaderTemplate": _as_manifest(leader),
                "workerTemplate": _as_manifest(worker),
            },
        },
        opts=opts,
    )


def _as_manifest(value: object) -> object:
    """The SDK turns its own names for fields into Kubernetes's only in the kinds that it knows."""
    if isinstance(value, list):
        return [_as_manifest(item) for item in value]
    if isinstance(value, dict):
        return {
            to_camel(key.removesuffix("_")): item if key in _FREE_KEYS else _as_manifest(item)
            for key, item in value.items()
        }
    return value
