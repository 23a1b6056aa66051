"""The policies of the nodes' roles, and what IAM would refuse of those that a user adds to a role."""

from collections.abc import Sequence

from eks_gpu.core.findings import Report
from eks_gpu.plan.account import aws_domain, managed_policy, partition_of

CNI_POLICY = "AmazonEKS_CNI_Policy"

_NODE_POLICIES = ("AmazonEKSWorkerNodePolicy", "AmazonEC2ContainerRegistryPullOnly", CNI_POLICY)
_DEFAULT_QUOTA = 10


def ec2_principal(region: str) -> str:
    return f"ec2.{aws_domain(region)}"


def node_policies(region: str) -> list[str]:
    return [managed_policy(region, policy) for policy in _NODE_POLICIES]


def check_policies(arns: Sequence[str], report: Report, *, region: str, ours: Sequence[str] = ()) -> None:
    by_name = {_name(arn): arn for arn in ours}
    for arn in arns:
        check_partition(arn, report, region=region)
        # A policy's name is unique, so only one of two paths to it can be right.
        if (other := by_name.setdefault(_name(arn), arn)) != arn:
            report.error("same-policy", f"The role already gets this policy, as {other}. Remove {arn}.")
    if len(by_name) > _DEFAULT_QUOTA:
        report.warn(
            "many-policies",
            f"With ours the role has {len(by_name)} policies, and IAM's default quota is {_DEFAULT_QUOTA}. Merge some,"
            " unless the account's quota was raised.",
        )


def check_partition(arn: str, report: Report, *, region: str) -> None:
    _, partition, rest = arn.split(":", 2)
    if partition != (own := partition_of(region)):
        report.error("wrong-partition", f"{region} cannot use an ARN of `{partition}`. Write arn:{own}:{rest}.")


def _name(arn: str) -> tuple[str, str]:
    return arn.partition(":policy/")[0], arn.rpartition("/")[2]
