"""Lists the AWS resources that carry a cluster's tag, in an order in which they can be deleted."""

from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial

from eks_gpu.core.load_balancers import CONTROLLER_TAG
from eks_gpu.core.names import CLUSTER_TAG
from eks_gpu.live.doctor.deployed import describe_cluster
from eks_gpu.live.doctor.file_systems import file_systems
from eks_gpu.live.doctor.found import Found, Listings
from eks_gpu.live.session import Answer, Aws, tags_of, unless_absent
from eks_gpu.plan.pools.karpenter import NODE_POOL_LABEL

# EKS and the controllers copy our tags onto what they make, and delete those things themselves.
_MADE_BY_OTHERS = {"aws:eks:cluster-name", "eks:nodegroup-name", CONTROLLER_TAG, NODE_POOL_LABEL}
_GONE = {"deleting", "deleted", "failed"}
_ANYWHERE = "0.0.0.0/0"


@dataclass(frozen=True)
class _Ec2Kind:
    type: str
    listing: str
    key: str
    id_key: str
    deletion: str
    marks: Mapping[str, str] = field(default_factory=dict)  # input by the answer's key


_EC2_KINDS = (
    _Ec2Kind(
        "launchTemplate:LaunchTemplate",
        "launch_templates",
        "LaunchTemplates",
        "LaunchTemplateId",
        "delete-launch-template --launch-template-id",
        {"LaunchTemplateName": "namePrefix"},
    ),
    _Ec2Kind(
        "placementGroup:PlacementGroup",
        "placement_groups",
        "PlacementGroups",
        "GroupName",
        "delete-placement-group --group-name",
        {"GroupName": "name"},
    ),
    _Ec2Kind(
        "securityGroup:SecurityGroup",
        "security_groups",
        "SecurityGroups",
        "GroupId",
        "delete-security-group --group-id",
        {"GroupName": "name"},
    ),
    _Ec2Kind(
        "vpcEndpoint:VpcEndpoint",
        "vpc_endpoints",
        "VpcEndpoints",
        "VpcEndpointId",
        "delete-vpc-endpoints --vpc-endpoint-ids",
    ),
    _Ec2Kind(
        "natGateway:NatGateway", "nat_gateways", "NatGateways", "NatGatewayId", "delete-nat-gateway --nat-gateway-id"
    ),
    _Ec2Kind("eip:Eip", "addresses", "Addresses", "AllocationId", "release-address --allocation-id"),
    _Ec2Kind(
        "routeTable:RouteTable", "route_tables", "RouteTables", "RouteTableId", "delete-route-table --route-table-id"
    ),
    _Ec2Kind("subnet:Subnet", "subnets", "Subnets", "SubnetId", "delete-subnet --subnet-id"),
    _Ec2Kind(
        "internetGateway:InternetGateway",
        "internet_gateways",
        "InternetGateways",
        "InternetGatewayId",
        "delete-internet-gateway --internet-gateway-id",
    ),
    _Ec2Kind("vpc:Vpc", "vpcs", "Vpcs", "VpcId", "delete-vpc --vpc-id"),
)


def listings(aws: Aws, cluster: str) -> Listings:
    """Each by itself, so that one denied call hides nothing else."""
    listers: dict[str, Callable[[Aws, str], Iterator[Found]]] = {
        "EKS": _eks,
        "file systems": file_systems,
        "security group rules": _security_group_rules,
        "routes": _routes,
        **{kind.listing.replace("_", " "): partial(_ec2, kind) for kind in _EC2_KINDS},
        "roles": _roles,
        "OIDC providers": _oidc_providers,
        "buckets": _buckets,
        "keys and log groups": _by_tagging_api,
    }
    return {subject: partial(lister, aws, cluster) for subject, lister in listers.items()}


def _is_ours(resource: Answer, cluster: str) -> bool:
    tags = tags_of(resource)
    return tags.get(CLUSTER_TAG) == cluster and not tags.keys() & _MADE_BY_OTHERS


def _tagged(aws: Aws, cluster: str, listing: str, key: str) -> list[Answer]:
    filters = {
        "Filter" if listing == "nat_gateways" else "Filters": [{"Name": f"tag:{CLUSTER_TAG}", "Values": [cluster]}]
    }
    found = aws.items("ec2", f"describe_{listing}", key, **filters)
    return [one for one in found if _is_ours(one, cluster) and one.get("State", "").lower() not in _GONE]


def _ec2(kind: _Ec2Kind, aws: Aws, cluster: str) -> Iterator[Found]:
    for one in _tagged(aws, cluster, kind.listing, kind.key):
        id_ = one[kind.id_key]
        detach = [
            ["ec2", "detach-internet-gateway", "--internet-gateway-id", id_, "--vpc-id", attachment["VpcId"]]
            for attachment in one.get("Attachments", [])
        ]
        marks = {name: one[key] for key, name in kind.marks.items()} or {"Name": tags_of(one).get("Name", "")}
        yield Found(f"aws:ec2/{kind.type}", id_, [*detach, ["ec2", *kind.deletion.split(), id_]], marks)


def _security_group_rules(aws: Aws, cluster: str) -> Iterator[Found]:
    for rule in _tagged(aws, cluster, "security_group_rules", "SecurityGroupRules"):
        way, id_, group = "Egress" if rule["IsEgress"] else "Ingress", rule["SecurityGroupRuleId"], rule["GroupId"]
        yield Found(
            f"aws:vpc/securityGroup{way}Rule:SecurityGroup{way}Rule",
            id_,
            [["ec2", f"revoke-security-group-{way.lower()}", "--group-id", group, "--security-group-rule-ids", id_]],
            {"securityGroupId": group, "cidrIpv4": rule.get("CidrIpv4", "")},
        )


def _routes(aws: Aws, cluster: str) -> Iterator[Found]:
    """Routes and associations take no tags, yet a second attempt to create one fails. Their table has the tag."""
    for table in _tagged(aws, cluster, "route_tables", "RouteTables"):
        id_ = table["RouteTableId"]
        if any(route.get("DestinationCidrBlock") == _ANYWHERE for route in table["Routes"]):
            deletion = ["ec2", "delete-route", "--route-table-id", id_, "--destination-cidr-block", _ANYWHERE]
            yield Found("aws:ec2/route:Route", f"{id_}_{_ANYWHERE}", [deletion], {"routeTableId": id_})
        for link in (link for link in table["Associations"] if link.get("SubnetId")):
            yield Found(
                "aws:ec2/routeTableAssociation:RouteTableAssociation",
                link["RouteTableAssociationId"],
                [["ec2", "disassociate-route-table", "--association-id", link["RouteTableAssociationId"]]],
                {"subnetId": link["SubnetId"]},
                import_id=f"{link['SubnetId']}/{id_}",
            )


def _eks(aws: Aws, cluster: str) -> Iterator[Found]:
    described = describe_cluster(aws, cluster)
    if described is None or not _is_ours(described, cluster):
        return
    on = ["--cluster-name", cluster]
    for type_, noun, plural, parameter, option, mark in (
        ("addon:Addon", "addon", "addons", "addonName", "--addon-name", "addonName"),
        ("nodeGroup:NodeGroup", "nodegroup", "nodegroups", "nodegroupName", "--nodegroup-name", "nodeGroupNamePrefix"),
        (
            "accessEntry:AccessEntry",
            "access_entry",
            "access_entries",
            "principalArn",
            "--principal-arn",
            "principalArn",
        ),
    ):
        for name in aws.items("eks", f"list_{plural}", _camel(plural), clusterName=cluster):
            one = aws.call("eks", f"describe_{noun}", region=None, clusterName=cluster, **{parameter: name})[
                _camel(noun)
            ]
            if _is_ours(one, cluster) and one.get("status") != "DELETING":
                deletion = ["eks", f"delete-{noun.replace('_', '-')}", *on, option, name]
                yield Found(f"aws:eks/{type_}", f"{cluster}:{name}", [deletion], {mark: name})
    unprotect = [["eks", "update-cluster-config", "--name", cluster, "--no-deletion-protection"]]
    deletion = ["eks", "delete-cluster", "--name", cluster]
    yield Found("aws:eks/cluster:Cluster", cluster, [*unprotect * bool(described.get("deletionProtection")), deletion])


def _camel(words: str) -> str:
    first, *rest = words.split("_")
    return first + "".join(map(str.title, rest))


def _roles(aws: Aws, cluster: str) -> Iterator[Found]:
    # IAM cannot search by tag, so each role takes a call. Ours are never under AWS's own paths.
    names = [
        role["RoleName"] for role in aws.items("iam", "list_roles", "Roles") if not role["Path"].startswith("/aws-")
    ]
    with ThreadPoolExecutor(4) as pool:
        tags = list(pool.map(lambda name: aws.call("iam", "list_role_tags", RoleName=name), names))
    for name in (name for name, tagged in zip(names, tags, strict=True) if _is_ours(tagged, cluster)):
        yield Found("aws:iam/role:Role", name, [["iam", "delete-role", "--role-name", name]], {"name": name})


def _oidc_providers(aws: Aws, cluster: str) -> Iterator[Found]:
    for arn in (one["Arn"] for one in aws.items("iam", "list_open_id_connect_providers", "OpenIDConnectProviderList")):
        if _is_ours(aws.call("iam", "list_open_id_connect_provider_tags", OpenIDConnectProviderArn=arn), cluster):
            deletion = ["iam", "delete-open-id-connect-provider", "--open-id-connect-provider-arn", arn]
            yield Found("aws:iam/openIdConnectProvider:OpenIdConnectProvider", arn, [deletion])


def _buckets(aws: Aws, cluster: str) -> Iterator[Found]:
    for name in (bucket["Name"] for bucket in aws.items("s3", "list_buckets", "Buckets", BucketRegion=aws.region)):
        tagging = (
            unless_absent("NoSuchTagSet", aws, "s3", "get_bucket_tagging", Bucket=name) if "-models-" in name else {}
        )
        if _is_ours({"Tags": tagging.get("TagSet")}, cluster):
            yield Found("aws:s3/bucket:Bucket", name, [["s3api", "delete-bucket", "--bucket", name]])


def _by_tagging_api(aws: Aws, cluster: str) -> Iterator[Found]:
    tag = [{"Key": CLUSTER_TAG, "Values": [cluster]}]
    for one in aws.items("resourcegroupstaggingapi", "get_resources", "ResourceTagMappingList", TagFilters=tag):
        _, _, service, _, _, name = one["ResourceARN"].split(":", 5)
        if service == "logs":
            name = name.removeprefix("log-group:").removesuffix(":*")
            yield Found(
                "aws:cloudwatch/logGroup:LogGroup", name, [["logs", "delete-log-group", "--log-group-name", name]]
            )
        elif service == "acm":
            deletion = ["acm", "delete-certificate", "--certificate-arn", one["ResourceARN"]]
            yield Found("aws:acm/certificate:Certificate", one["ResourceARN"], [deletion])
        elif service == "kms":
            key = aws.call("kms", "describe_key", KeyId=one["ResourceARN"])["KeyMetadata"]
            if key["KeyState"] != "PendingDeletion":
                yield Found(
                    "aws:kms/key:Key", key["KeyId"], [["kms", "schedule-key-deletion", "--key-id", key["KeyId"]]]
                )
