"""Limits on what a stack may buy, and the tags that show who pays."""

from collections.abc import Callable, Iterator, Mapping, Sequence

from eks_gpu.core.names import CLUSTER_TAG, ENVIRONMENT_TAG, POOL_LABEL
from eks_gpu_policies.node_groups import GROUP_KINDS, NodeGroup
from eks_gpu_policies.node_pools import NodePool
from eks_gpu_policies.nodes import INSTANCE_TYPE_LABEL, gpus_of, vcpus_of
from eks_gpu_policies.resources import ENVIRONMENTS, NODE_CLASS, NODE_POOL, Resource, Stack
from eks_gpu_policies.rule import BEYOND_DEV, Context, rule
from eks_gpu_policies.settings import Count, PerEnvironment, Settings, matches
from eks_gpu_policies.values import Value

_INSTANCES = ("ec2.Instance", "ec2.SpotInstanceRequest")
_PLATFORM_TAGS = (ENVIRONMENT_TAG, CLUSTER_TAG)
_RESERVED_PREFIXES = ("aws:", "eks:", "eks-gpu:", "k8s.io/cluster-autoscaler/", "kubernetes.io/cluster/")
_FLEETS = ("eks.NodeGroup", "autoscaling.Group", *_INSTANCES)


def _named_types(resource: Resource) -> list[str]:
    """Wherever they stand: an Auto Scaling group has its own in the overrides of a mixed policy."""
    found = [name for item in resource.maps for name in item["instanceType"].texts]
    return found + resource["instanceTypes"].texts


class TypeSettings(Settings):
    allowed: PerEnvironment[tuple[str, ...]] = dict.fromkeys(ENVIRONMENTS, ("g*", "p*", "c*", "m*", "r*", "t*"))


@rule(
    "allowed-instance-types",
    *_FLEETS,
    NODE_POOL,
    "ec2.LaunchTemplate",
    "ec2.LaunchConfiguration",
    "ec2.CapacityReservation",
    reads_stack=True,
    settings=TypeSettings,
    description="Only the listed instance types are used.",
)
def allowed_instance_types(resource: Resource, context: Context[TypeSettings]) -> Iterator[str]:
    allowed = context.settings.allowed[context.environment]
    pool = NodePool(resource, context.stack) if resource.kind == NODE_POOL else None
    refused = [name for name in (pool.instance_types if pool else _named_types(resource)) if not matches(name, allowed)]
    where = f"{context.environment}, which takes {', '.join(allowed) or 'no type'}"
    if pool and refused and not pool.only(INSTANCE_TYPE_LABEL):
        yield (
            f"Its requirements let in types such as {refused[0]}, which is not allowed in {where}. Narrow them, or"
            f" list the types under {INSTANCE_TYPE_LABEL}."
        )
        return
    for name in refused:
        yield f"{name} is not allowed in {where}. Choose one of those, or add it to this rule's `allowed`."


class GpuLimitSettings(Settings):
    max_gpus: PerEnvironment[Count] = {"dev": 64, "staging": 128, "prod": 256}  # noqa: RUF012 (pydantic copies it)


@rule(
    "gpu-limit",
    *_FLEETS,
    NODE_POOL,
    reads_stack=True,
    settings=GpuLimitSettings,
    description="The stack cannot scale beyond a number of physical GPUs.",
)
def gpu_limit(resource: Resource, context: Context[GpuLimitSettings]) -> Iterator[str]:
    stack = context.stack
    limit = context.settings.max_gpus[context.environment]
    if resource.kind == NODE_POOL and (pool := NodePool(resource, stack)).most_gpus is None:
        yield _unlimited("GPUs", min(pool.slots, default="cpu"))
    gpus = _counts(stack, context.environment, (*_FLEETS, NODE_POOL), lambda fleet: _most_gpus(fleet, stack))
    if _answers_for_excess(resource, gpus, limit):
        parts = ", ".join(f"{count} in {fleet.name}" for fleet, count in gpus.items())
        yield (
            f"The stack can scale to {sum(gpus.values())} GPUs ({parts}), and {context.environment} allows {limit}."
            f" Lower a pool's nodes.max, or raise this rule's `maxGpus` to {sum(gpus.values())}."
        )


def _unlimited(what: str, resource: str) -> str:
    return (
        f"No limit holds this NodePool's {what}. Set {resource} in spec.limits to the most nodes times what one offers."
        " A limit on `nodes` alone does not hold in a burst."
    )


def _counts(
    stack: Stack, environment: str, kinds: Sequence[str], most: Callable[[Resource], int]
) -> dict[Resource, int]:
    peers = (one for one in stack.of_kind(*kinds) if (one.environment or stack.environment) == environment)
    return {peer: count for peer in peers if (count := most(peer))}


def _answers_for_excess(resource: Resource, counts: Mapping[Resource, int], limit: int) -> bool:
    """Said once, of the largest group, so that a waiver has a resource to name."""
    return sum(counts.values()) > limit and resource is max(counts, key=counts.__getitem__)


def _most_gpus(fleet: Resource, stack: Stack) -> int:
    if fleet.kind == NODE_POOL:
        return NodePool(fleet, stack).most_gpus or 0
    if fleet.kind == "eks.NodeGroup":
        return NodeGroup(fleet, stack).gpus_per_node * fleet["scalingConfig"]["maxSize"].count
    keys = ("launchTemplate", "mixedInstancesPolicy", "launchConfiguration")
    templates = [t for key in keys for t in stack.sources(fleet, key, "ec2.LaunchTemplate", "ec2.LaunchConfiguration")]
    types = _named_types(fleet) or [name for template in templates for name in _named_types(template)]
    return max(map(gpus_of, types), default=0) * (1 if fleet.kind in _INSTANCES else fleet["maxSize"].count)


class CpuLimitSettings(Settings):
    max_vcpus: PerEnvironment[Count] = {"dev": 512, "staging": 1024, "prod": 4096}  # noqa: RUF012 (pydantic copies it)


@rule(
    "cpu-limit",
    *GROUP_KINDS,
    reads_stack=True,
    settings=CpuLimitSettings,
    description="The stack's CPU pools cannot scale beyond a number of vCPUs.",
)
def cpu_limit(resource: Resource, context: Context[CpuLimitSettings]) -> Iterator[str]:
    stack = context.stack
    limit = context.settings.max_vcpus[context.environment]
    if resource.kind == NODE_POOL and NodePool(resource, stack).most_vcpus is None:
        yield _unlimited("vCPUs", "cpu")
    vcpus = _counts(stack, context.environment, GROUP_KINDS, lambda one: _most_pool_vcpus(one, stack))
    if _answers_for_excess(resource, vcpus, limit):
        total = sum(vcpus.values())
        parts = ", ".join(f"{count} in {peer.name}" for peer, count in vcpus.items())
        yield (
            f"The CPU pools can scale to {total} vCPUs ({parts}), and {context.environment} allows {limit}."
            f" Lower a pool's nodes.max, or raise this rule's `maxVcpus` to {total}."
        )


def _most_pool_vcpus(resource: Resource, stack: Stack) -> int:
    if resource.kind == NODE_POOL:
        return NodePool(resource, stack).most_vcpus or 0
    group = NodeGroup(resource, stack)
    if POOL_LABEL not in group.labels or group.gpus_per_node:
        return 0
    return max(map(vcpus_of, group.instance_types), default=0) * group.resource["scalingConfig"]["maxSize"].count


class TagSettings(Settings):
    keys: PerEnvironment[tuple[str, ...]] = dict.fromkeys(ENVIRONMENTS, _PLATFORM_TAGS)


# What appears on a bill, or starts something that does.
_BILLED = (
    *_FLEETS,
    NODE_CLASS,
    *("eks.Cluster", "ec2.LaunchTemplate", "ec2.NatGateway", "ec2.Eip", "ec2.VpcEndpoint", "ec2.CapacityReservation"),
    *("ebs.Volume", "efs.FileSystem", "fsx.LustreFileSystem", "s3.Bucket", "s3.BucketV2", "ecr.Repository"),
    *("lb.LoadBalancer", "alb.LoadBalancer", "elb.LoadBalancer", "kms.Key", "cloudwatch.LogGroup"),
    *("rds.Instance", "rds.Cluster", "dynamodb.Table", "elasticache.Cluster", "elasticache.ReplicationGroup"),
)


@rule(
    "required-tags",
    *_BILLED,
    reads_stack=True,
    environments=BEYOND_DEV,
    settings=TagSettings,
    description="Whatever costs money has the required tags.",
)
def required_tags(resource: Resource, context: Context[TagSettings]) -> Iterator[str]:
    keys = context.settings.keys[context.environment]
    tags = resource.settings["tags"]
    if isinstance(tags.raw, list):  # an Auto Scaling group's
        tags = Value({tag["key"].text: tag["value"].raw for tag in tags})
    if missing := _missing(tags, keys):
        yield f"These tags are missing: {', '.join(missing)}. {_where_to_tag(resource, missing)}"
    elif resource.kind == "ec2.LaunchTemplate" and resource["tagSpecifications"].known:
        passed_on = [item["tags"] for item in resource["tagSpecifications"] if item["resourceType"].text == "instance"]
        if missing := _missing(passed_on[0] if passed_on else Value(None), keys):
            yield (
                "Instances do not inherit the template's tags."
                f" Add {', '.join(missing)} to tagSpecifications, for `instance`."
            )


def _missing(tags: Value, keys: tuple[str, ...]) -> list[str]:
    return [key for key in keys if tags.known and not tags[key].given]


def _where_to_tag(resource: Resource, missing: list[str]) -> str:
    if not resource.is_ours:
        path = resource.settings["tags"].path
        return f"Add them to this resource's own `{path}` in the program; eks-gpu:tags does not reach it."
    if not resource.is_in("GpuPlatform"):
        return "Add them to `tags` of the component that makes it, or of its ClusterHandle."
    if reserved := [key for key in missing if key.lower().startswith(_RESERVED_PREFIXES)]:
        return f"A stack file cannot set {', '.join(reserved)}, so take that out of this rule's `keys`."
    return "Set them under eks-gpu:tags in the stack file, each with a value."


RULES = (allowed_instance_types, gpu_limit, cpu_limit, required_tags)
