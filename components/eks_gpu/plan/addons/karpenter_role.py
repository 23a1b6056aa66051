"""What Karpenter's controller may do in AWS: start and end this cluster's Karpenter nodes."""

from eks_gpu.core.names import digest
from eks_gpu.plan.account import partition_of
from eks_gpu.plan.addons.addon import Needs, Statement
from eks_gpu.plan.encryption import volume_statements
from eks_gpu.plan.roles import ec2_principal
from eks_gpu.spec.pool import Market

_LAUNCH = ["ec2:CreateFleet", "ec2:RunInstances"]
_CREATE = [*_LAUNCH, "ec2:CreateLaunchTemplate"]
_USED = ("capacity-reservation", "placement-group", "security-group", "subnet")
_MADE = ("fleet", "instance", "launch-template", "network-interface", "spot-instances-request", "volume")
_DESCRIBED = (
    *("CapacityReservations", "Images", "InstanceStatus", "InstanceTypeOfferings", "InstanceTypes", "Instances"),
    *("LaunchTemplates", "PlacementGroups", "SecurityGroups", "SpotPriceHistory", "Subnets"),
)


def queue_name(cluster: str) -> str:
    """SQS takes 80 characters, and a cluster's name may have 100."""
    return f"{cluster[:60]}-karpenter-{digest(cluster)}"


def controller_statements(needs: Needs) -> list[Statement]:
    """Each pool adds `passing_statement` for its nodes' role."""
    cluster, region, arn = needs.cluster_name, needs.region, f"arn:{partition_of(needs.region)}"
    statements = [
        *_ec2_statements(cluster, f"{arn}:ec2:{region}"),
        _allow([f"ec2:Describe{what}" for what in _DESCRIBED], "*", StringEquals={"aws:RequestedRegion": region}),
        _allow("ssm:GetParameter", f"{arn}:ssm:{region}::parameter/aws/service/*"),
        _allow("eks:DescribeCluster", f"{arn}:eks:{region}:*:cluster/{cluster}"),
        _allow(
            ["sqs:DeleteMessage", "sqs:GetQueueUrl", "sqs:ReceiveMessage"],
            f"{arn}:sqs:{region}:*:{queue_name(cluster)}",
        ),
        # It makes no instance profile for us, but looks for its own before it lets an EC2NodeClass go.
        _allow(["iam:ListInstanceProfiles", "pricing:GetProducts"], "*"),
        _allow("iam:GetInstanceProfile", f"{arn}:iam::*:instance-profile/*"),
    ]
    if any(Market.SPOT in pool.markets for pool in needs.karpenter_pools):
        # EC2 makes this role in the name of whoever first asks an account for spot.
        statements.append(
            _allow(
                "iam:CreateServiceLinkedRole",
                f"{arn}:iam::*:role/aws-service-role/spot.amazonaws.com/*",
                StringEquals={"iam:AWSServiceName": "spot.amazonaws.com"},
            )
        )
    return [*statements, *(volume_statements(needs.kms_key) if needs.kms_key else ())]


def passing_statement(node_role_arn: object, *, region: str) -> Statement:
    return _allow("iam:PassRole", node_role_arn, StringEquals={"iam:PassedToService": ec2_principal(region)})


def _ec2_statements(cluster: str, ec2: str) -> list[Statement]:
    def arns(*kinds: str) -> list[str]:
        return [f"{ec2}:*:{kind}/*" for kind in kinds]

    owned, name_tag = f"kubernetes.io/cluster/{cluster}", {"aws:RequestTag/eks:eks-cluster-name": cluster}
    requested, of_a_pool = (
        {f"aws:RequestTag/{owned}": "owned", **name_tag},
        {"aws:RequestTag/karpenter.sh/nodepool": "*"},
    )
    its_own = {
        "StringEquals": {f"aws:ResourceTag/{owned}": "owned"},
        "StringLike": {"aws:ResourceTag/karpenter.sh/nodepool": "*"},
    }
    later_tags = {
        "ForAllValues:StringEquals": {"aws:TagKeys": ["Name", "eks:eks-cluster-name", "karpenter.sh/nodeclaim"]}
    }
    creations = {"ec2:CreateAction": [action.removeprefix("ec2:") for action in _CREATE]}
    return [
        _allow(_LAUNCH, [f"{ec2}::image/*", f"{ec2}::snapshot/*", *arns(*_USED)]),
        _allow([*_LAUNCH, "ec2:DeleteLaunchTemplate"], arns("launch-template"), **its_own),
        _allow(_CREATE, arns(*_MADE), StringEquals=requested, StringLike=of_a_pool),
        _allow("ec2:CreateTags", arns(*_MADE), StringEquals={**requested, **creations}, StringLike=of_a_pool),
        _allow("ec2:CreateTags", arns("instance"), **its_own, StringEqualsIfExists=name_tag, **later_tags),
        _allow("ec2:TerminateInstances", arns("instance"), **its_own),
    ]


def _allow(action: object, resource: object, **conditions: object) -> Statement:
    return {"Effect": "Allow", "Action": action, "Resource": resource} | (
        {"Condition": conditions} if conditions else {}
    )
