"""Looks up the cluster that `cluster.existing` names, and what the stack's own state holds."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import pulumi
import pulumi_aws as aws

from eks_gpu.core.findings import Finding, RefusedError
from eks_gpu.core.names import CLUSTER_TAG
from eks_gpu.plan.account import FoundCluster, oidc_provider_arn
from eks_gpu.plan.cluster.existing import switch_refusal
from eks_gpu.spec.cluster import ClusterSpec

_Answer = TypeVar("_Answer")
_OWN_CLUSTER = "eks-gpu:index:GpuPlatform$eks-gpu:index:Cluster$aws:eks/cluster:Cluster"
_ABSENT = ("couldn't find resource", "NoSuchEntity", "ResourceNotFoundException")


def look_up_cluster(platform: str, spec: ClusterSpec, *, region: str, parent: pulumi.Resource) -> FoundCluster:
    """Refuses if the platform of that name is deployed with a cluster of its own, which Pulumi would now delete."""
    name, opts, state = spec.existing or "", pulumi.InvokeOptions(parent=parent), own_state()
    for urn, resource in state.items():
        if urn.endswith(f"{_OWN_CLUSTER}::{platform}"):
            raise _refusal("own-cluster", switch_refusal(resource["outputs"].get("name", platform)))
    # A first `up` that failed halfway has left a cluster, and no state that can be read.
    own = _if_there(f"the cluster {spec.name}", partial(aws.eks.get_cluster, name=spec.name, opts=opts))
    if own and (own.tags or {}).get(CLUSTER_TAG) == spec.name:
        raise _refusal("own-cluster", switch_refusal(own.name))
    cluster = _if_there(f"the cluster {name}", partial(aws.eks.get_cluster, name=name, opts=opts))
    if cluster is None:
        raise _refusal(
            "no-cluster", f"This account has no cluster {name} in {region}. `aws eks list-clusters` shows those it has."
        )
    issuer = next((oidc.issuer for identity in cluster.identities for oidc in identity.oidcs or ()), "")
    arn = oidc_provider_arn(cluster.arn, issuer)
    provider = _if_there(arn, partial(aws.iam.get_open_id_connect_provider, arn=arn, opts=opts)) if issuer else None
    found = FoundCluster(
        arn=cluster.arn,
        version=cluster.version,
        status=cluster.status,
        endpoint=cluster.endpoint,
        authority=next((one.data for one in cluster.certificate_authorities), ""),
        vpc_id=cluster.vpc_config.vpc_id,
        subnet_ids=tuple(cluster.vpc_config.subnet_ids),
        security_group_id=cluster.vpc_config.cluster_security_group_id,
        oidc_issuer=issuer,
        oidc_provider_arn=arn if provider else None,
        oidc_audiences=tuple(provider.client_id_lists) if provider else (),
        authentication_mode=next((one.authentication_mode for one in cluster.access_configs), "CONFIG_MAP"),
        is_ipv6=any(one.ip_family == "ipv6" for one in cluster.kubernetes_network_configs),
        service_cidr=next((one.service_ipv4_cidr or "" for one in cluster.kubernetes_network_configs), ""),
    )
    if found.authentication_mode == "CONFIG_MAP":
        return found
    return replace(found, others_entries=dict(_others_entries(spec, state, opts)))


def own_state() -> Mapping[str, Mapping[str, Any]]:
    """By URN. Only this knows a cluster whose `name` has gone from the file."""
    stack = f"{pulumi.get_organization()}/{pulumi.get_project()}/{pulumi.get_stack()}"
    # The engine crashes if asked for the resources of a stack that was never deployed. One with outputs has been.
    if not pulumi.runtime.invoke("pulumi:pulumi:readStackOutputs", {"name": stack}).value.get("outputs"):
        return {}
    answer = pulumi.runtime.invoke("pulumi:pulumi:readStackResourceOutputs", {"stackName": stack}).value
    return dict(answer.get("outputs") or {})


def _others_entries(
    spec: ClusterSpec, state: Mapping[str, Mapping[str, Any]], opts: pulumi.InvokeOptions
) -> Iterator[tuple[str, tuple[str, ...]]]:
    entries = [one["outputs"] for one in state.values() if one["type"] == "aws:eks/accessEntry:AccessEntry"]
    ours = {entry.get("principalArn") for entry in entries if entry.get("clusterName") == spec.existing}
    for role in sorted({role for team in spec.teams.values() for role in team.roles} - ours):
        ask = partial(aws.eks.get_access_entry, cluster_name=spec.existing, principal_arn=role, opts=opts)
        entry = _if_there(f"the access entry of {role}", ask)
        if entry and entry.access_entry_arn and (entry.tags or {}).get(CLUSTER_TAG) != spec.name:
            yield role, tuple(entry.kubernetes_groups or ())


def _if_there(what: str, ask: Callable[[], _Answer]) -> _Answer | None:
    try:
        return ask()
    except Exception as error:  # the SDK raises nothing narrower
        if any(words in str(error) for words in _ABSENT):
            return None
        raise _refusal("cluster-unread", f"Could not read {what}: {error}") from None


def _refusal(code: str, message: str) -> RefusedError:
    return RefusedError([Finding("error", code, "cluster.existing", message)])
