"""The resources through which Karpenter runs a pool."""

from collections.abc import Sequence

import pulumi
import pulumi_aws as aws
from pulumi_kubernetes.apiextensions import CustomResource

from eks_gpu.core.names import POOL_LABEL
from eks_gpu.plan.addons.karpenter_role import passing_statement
from eks_gpu.plan.pools.karpenter import API_VERSIONS, DRAIN_MINUTES, KarpenterPool, Spec
from eks_gpu.resources.cluster.handle import ClusterHandle, live_name_of
from eks_gpu.resources.iam import Role, policy_document

_MAX_PROFILE_PREFIX = 102  # IAM takes 128 characters, and the provider adds 26
_DELETE_MINUTES = DRAIN_MINUTES + 25  # the largest instances take a quarter of an hour to shut down


def node_identity(
    name: str, role: Role, cluster: ClusterHandle, *, controller: Role | None, opts: pulumi.ResourceOptions
) -> tuple[pulumi.Output[str], list[pulumi.Resource]]:
    """What EKS does itself for a managed group. Returns the instance profile's name, and what nodes must wait for."""
    tags = dict(cluster.tags)
    passing: list[pulumi.Resource] = []
    if controller:
        document = policy_document([passing_statement(role.arn, region=cluster.region)])
        policy = pulumi.Output.json_dumps(document)
        passing.append(aws.iam.RolePolicy(f"{name}-pass", role=controller.name, policy=policy, opts=opts))
    profile = aws.iam.InstanceProfile(
        name,
        name_prefix=f"{name[: _MAX_PROFILE_PREFIX - 1]}-",
        role=role.name,
        tags=tags,
        # IAM's changes take seconds to reach EC2. Karpenter retries a missing profile at once, but remembers a
        # refusal for 30 minutes. So the permission is made first.
        opts=pulumi.ResourceOptions.merge(opts, pulumi.ResourceOptions(depends_on=passing)),
    )
    entry = aws.eks.AccessEntry(
        name,
        cluster_name=live_name_of(cluster),
        principal_arn=role.arn,
        type="EC2_LINUX",
        tags=tags,
        opts=opts,
    )
    return profile.name, [*role.ready, *passing, profile, entry]


def karpenter_objects(name: str, plan: KarpenterPool, node_class: Spec, opts: pulumi.ResourceOptions) -> CustomResource:
    """Returns the NodePool. It comes last, since without its overlay it would launch by physical GPUs."""

    def declare(
        resource: str, kind: str, spec: Spec, after: Sequence[pulumi.Resource] = (), *, goes_first: bool = False
    ) -> CustomResource:
        own = pulumi.ResourceOptions(
            depends_on=list(after),
            delete_before_replace=goes_first or None,
            custom_timeouts=pulumi.CustomTimeouts(delete=f"{_DELETE_MINUTES}m"),
        )
        # So the deletion of a NodePool ends only with that of its last instance.
        annotations = {"pulumi.com/deletionPropagationPolicy": "foreground"}
        return CustomResource(
            resource,
            api_version=API_VERSIONS[kind],
            kind=kind,
            metadata={"name": plan.name, "labels": {POOL_LABEL: plan.pool.name}, "annotations": annotations},
            spec=spec,
            opts=pulumi.ResourceOptions.merge(opts, own),
        )

    # A successor is another resource, not a replacement. Undoing a failed edit then keeps the old nodes, where a
    # replacement that was left pending would delete the object that had taken its name again.
    unique = f"{name}.{plan.pool.identity.generation}"
    first = [declare(unique, "NodeOverlay", plan.overlay), declare(unique, "EC2NodeClass", node_class)]
    resource = f"{name}.reserved" if plan.old_goes_first else unique
    return declare(resource, "NodePool", plan.node_pool, first, goes_first=plan.old_goes_first)
