"""The account's quotas against what the stack can grow to."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

from eks_gpu.core.names import CLUSTER_TAG
from eks_gpu.live.results import Check, Result, UnansweredError
from eks_gpu.live.session import Aws, tags_of
from eks_gpu.plan.node_groups import NodeGroupPlan
from eks_gpu.plan.platform import PlatformPlan


@dataclass(frozen=True)
class Quota:
    title: str
    code: str
    service: str = "ec2"


# By the letters that start a type's name: the family, its on-demand quota and its Spot quota.
_FAMILIES = {
    r"g|gr|vt": ("G and VT", "L-DB2E81BA", "L-3819A6DF"),
    r"x": ("X", "L-7295265B", "L-E3A00192"),
    r"p": ("P", "L-417A185B", "L-7212CCBC"),
    r"[acdhimrtz]|im|is": ("Standard", "L-1216C47A", "L-34B43A08"),
}
_ELASTIC_IPS = Quota("Elastic IPs", "L-0263D0A3")
_VPCS = Quota("VPCs", "L-F678F1CE", "vpc")


def vcpu_quota(instance_type: str, *, spot: bool) -> Quota | None:
    for letters, (family, on_demand_code, spot_code) in _FAMILIES.items():
        if re.match(rf"({letters})\d", instance_type):
            return Quota(f"{family} {'Spot' if spot else 'on-demand'} vCPUs", spot_code if spot else on_demand_code)
    return None


def check_vcpu_quotas(
    aws: Aws, groups: Sequence[NodeGroupPlan], *, cluster: str, falling_back: Collection[str] = ()
) -> Iterator[Result]:
    """The pools in `falling_back` buy on demand when they get no spot, so either quota may have to hold them."""
    users: dict[Quota, list[NodeGroupPlan]] = {}
    again = [
        replace(group, identity=replace(group.identity, capacity_type="ON_DEMAND"))
        for group in groups
        if group.pool in falling_back
    ]
    for group in (*groups, *again):
        if group.is_capacity_block:  # outside these quotas
            continue
        for quota in dict.fromkeys(_quota_of(group, type_) for type_ in group.identity.instance_types):
            if quota:
                users.setdefault(quota, []).append(group)
            else:
                yield Check("quota", group.title).unknown(f"eks-gpu does not know the quota of {group.instance_type}.")
    others: Counter[Quota] | UnansweredError
    try:
        others = _used_by_others(aws, cluster)
    except UnansweredError as error:
        others = error
    for quota, sharing in users.items():
        used = others[quota] if isinstance(others, Counter) else others
        yield from Check("quota", quota.title).attempt(_vcpus(aws, quota, sharing, used, falling_back))


def check_network_quotas(aws: Aws, plan: PlatformPlan, *, cluster: str) -> Iterator[Result]:
    if plan.spec.network.vpc_id:
        return

    def count(quota: Quota, listing: str, key: str, needed: int) -> Iterator[Result]:
        existing = aws.items("ec2", listing, key)
        others = sum(tags_of(one).get(CLUSTER_TAG) != cluster for one in existing)
        limit, check = _limit(aws, quota), Check("quota", quota.title)
        facts = f"The quota is {limit}. The stack needs {needed}, and others use {others}."
        if needed + others > max(limit, len(existing)):  # what exists already may stay
            yield check.failed(f"{facts} Request more:", _request(aws, quota, needed + others))
        else:
            yield check.ok(facts)

    addresses = plan.network.nat_gateways
    yield from Check("quota", _ELASTIC_IPS.title).attempt(
        count(_ELASTIC_IPS, "describe_addresses", "Addresses", addresses)
    )
    yield from Check("quota", _VPCS.title).attempt(count(_VPCS, "describe_vpcs", "Vpcs", 1))


def _quota_of(group: NodeGroupPlan, instance_type: str) -> Quota | None:
    return vcpu_quota(instance_type, spot=group.identity.capacity_type == "SPOT")


def _vcpus(
    aws: Aws,
    quota: Quota,
    groups: Sequence[NodeGroupPlan],
    others: int | UnansweredError,
    falling_back: Collection[str],
) -> Iterator[Result]:
    check, limit = Check("quota", quota.title), _limit(aws, quota)
    sizes = [(group, _largest(aws, group, quota)) for group in groups]
    own = sum(group.max_nodes * vcpus for group, vcpus in sizes)
    update = sum(group.update_nodes * vcpus for group, vcpus in sizes)
    used = others if isinstance(others, int) else 0
    parts = ", ".join(f"{group.title}: {group.max_nodes} x {vcpus}" for group, vcpus in sizes)
    facts = f"The quota is {limit}. The stack needs up to {own} ({parts})"
    facts += f", and {update} more while nodes are updated." if update else "."
    facts += f" Other instances use {used}." if used else ""
    request = _request(aws, quota, own + update + used)
    optional = sum(
        group.max_nodes * vcpus
        for group, vcpus in sizes
        if group.pool in falling_back and group.identity.capacity_type == "SPOT"
    )
    if own > optional and limit < own - optional + used:
        yield check.failed(f"{facts} Lower `nodes.max`, or request more:", request)
    elif limit < own + used:
        yield check.warning(f"{facts} Karpenter would buy the rest on demand, which costs more. Request more:", request)
    elif limit < own + update + used:
        yield check.warning(f"{facts} An update at full size would fail. Request more:", request)
    elif isinstance(others, UnansweredError):
        yield check.unknown(f"{facts} What other instances use is not known: {others}")
    else:
        yield check.ok(facts)


def _largest(aws: Aws, group: NodeGroupPlan, quota: Quota) -> int:
    if group.machine is None:
        return _vcpus_by_type(aws, set(group.identity.instance_types))[group.instance_type]
    types = (group.machine.type, *group.machine.fallbacks)
    return max(type_.vcpus for type_ in types if _quota_of(group, type_.name) == quota)


def _vcpus_by_type(aws: Aws, types: set[str]) -> dict[str, int]:
    names = sorted(types)
    return {
        type_["InstanceType"]: type_["VCpuInfo"]["DefaultVCpus"]
        for start in range(0, len(names), 100)  # the most that one call takes
        for type_ in aws.items(
            "ec2", "describe_instance_types", "InstanceTypes", InstanceTypes=names[start : start + 100]
        )
    }


def _used_by_others(aws: Aws, cluster: str) -> Counter[Quota]:
    running = [{"Name": "instance-state-name", "Values": ["pending", "running"]}]
    instances = [
        instance
        for launch in aws.items("ec2", "describe_instances", "Reservations", Filters=running)
        for instance in launch["Instances"]
        if tags_of(instance).get(CLUSTER_TAG) != cluster and instance.get("InstanceLifecycle") != "capacity-block"
    ]
    vcpus = _vcpus_by_type(aws, {instance["InstanceType"] for instance in instances})
    used: Counter[Quota] = Counter()
    for instance in instances:
        if quota := vcpu_quota(instance["InstanceType"], spot=instance.get("InstanceLifecycle") == "spot"):
            used[quota] += vcpus[instance["InstanceType"]]
    return used


def _limit(aws: Aws, quota: Quota) -> int:
    def ask(operation: str) -> int:
        return int(
            aws.call("service-quotas", operation, ServiceCode=quota.service, QuotaCode=quota.code)["Quota"]["Value"]
        )

    try:
        return ask("get_service_quota")
    except UnansweredError as error:
        if error.code != "NoSuchResourceException":  # a quota that was never changed may have only its default
            raise
    return ask("get_aws_default_service_quota")


def _request(aws: Aws, quota: Quota, value: int) -> str:
    which = ["--service-code", quota.service, "--quota-code", quota.code]
    return aws.command("service-quotas", "request-service-quota-increase", *which, "--desired-value", value)
