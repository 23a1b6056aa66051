"""The instances and launch templates that Karpenter has made for a stack. No state records them."""

from collections.abc import Iterator

from eks_gpu.core.names import CLUSTER_TAG
from eks_gpu.live.results import Check, Result, UnansweredError
from eks_gpu.live.session import Answer, Aws, tags_of
from eks_gpu.plan.pools.karpenter import NODE_POOL_LABEL

_BILLED_STATES = ["pending", "running", "stopping", "stopped"]


def karpenter_instances(aws: Aws, owner: str) -> list[Answer]:
    """`owner` is the stack's cluster tag, which each EC2NodeClass passes on."""
    filters = [*_made_for(owner), {"Name": "instance-state-name", "Values": _BILLED_STATES}]
    launches = aws.items("ec2", "describe_instances", "Reservations", Filters=filters)
    return [one for launch in launches for one in launch["Instances"] if NODE_POOL_LABEL in tags_of(one)]


def node_pool_of(instance: Answer) -> str:
    return tags_of(instance)[NODE_POOL_LABEL]


def pool_of(instance: Answer) -> str:
    """A NodePool's name is its pool's, and the generation."""
    return node_pool_of(instance).rpartition("-")[0]


def has_karpenter_pools(aws: Aws, cluster: str, owner: str) -> bool:
    """Each one's nodes join through an access entry of ours, which is made before its NodePool and deleted after."""
    try:
        arns = aws.items("eks", "list_access_entries", "accessEntries", clusterName=cluster)
    except UnansweredError as error:
        if error.code in ("ResourceNotFoundException", "InvalidRequestException"):  # no cluster, or only aws-auth
            return False
        raise
    entries = (
        aws.call("eks", "describe_access_entry", clusterName=cluster, principalArn=arn)["accessEntry"] for arn in arns
    )
    return any(one.get("type") == "EC2_LINUX" and tags_of(one).get(CLUSTER_TAG) == owner for one in entries)


def left_by_karpenter(aws: Aws, cluster: str, owner: str) -> Iterator[Result]:
    """What stays where a NodePool's finalizer was removed by hand, or Karpenter went first."""
    instances = karpenter_instances(aws, owner)
    listed = aws.items("ec2", "describe_launch_templates", "LaunchTemplates", Filters=_made_for(owner))
    templates = [one for one in listed if NODE_POOL_LABEL in tags_of(one)]
    if not (instances or templates) or has_karpenter_pools(aws, cluster, owner):
        return
    yield from (orphan(aws, instance) for instance in instances)
    for id_ in (one["LaunchTemplateId"] for one in templates):
        yield Check("leftover", id_).warning(
            "Karpenter left this launch template. Delete it:",
            aws.command("ec2", "delete-launch-template", "--launch-template-id", id_),
        )


def orphan(aws: Aws, instance: Answer) -> Result:
    return Check("leftover", instance["InstanceId"]).warning(
        f"This {instance['InstanceType']} has outlived its NodePool {node_pool_of(instance)}. It is still billed,"
        " and a destroy cannot delete its subnet. End it:",
        aws.command("ec2", "terminate-instances", "--instance-ids", instance["InstanceId"]),
    )


def _made_for(owner: str) -> list[Answer]:
    return [{"Name": f"tag:{CLUSTER_TAG}", "Values": [owner]}]
