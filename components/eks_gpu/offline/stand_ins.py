"""Labelled stand-ins for what AWS and Kubernetes would answer."""

from typing import Any

import pulumi

from eks_gpu.core.names import digest
from eks_gpu.plan.account import STAND_IN_ACCOUNT_ID, Account, FoundCluster, partition_of


class StandIns(pulumi.runtime.Mocks):
    def __init__(self, account: Account) -> None:
        self._account = account
        self._partition = partition_of(account.region)
        self._account_id = account.deployer.split(":")[4] if account.deployer else STAND_IN_ACCOUNT_ID

    def new_resource(self, args: pulumi.runtime.MockResourceArgs) -> tuple[str | None, dict[str, Any]]:
        package, module, kind = [*args.typ.split(":"), "", ""][:3]
        word = "sg" if kind == "SecurityGroup" else kind.lower()  # Karpenter's CRD asks for that
        id_ = args.resource_id or f"stand-in-{word}-{digest([args.typ, args.name])}"
        inputs = dict(args.inputs)
        if package == "kubernetes" and isinstance(metadata := inputs.get("metadata", {}), dict):
            return id_, {"name": args.name, **inputs, "metadata": {"name": f"{args.name}-stand-in", **metadata}}
        if package != "aws":
            return id_, inputs
        name = inputs.get("name") or f"{args.name}-stand-in"
        service = module.partition("/")[0]
        arn = f"arn:{self._partition}:{service}:{self._account.region}:{self._account_id}:{kind.lower()}/{name}"
        return id_, {"name": name, "arn": arn, **inputs, **self._computed(args.typ, name, inputs)}

    def _computed(self, token: str, name: str, inputs: dict[str, Any]) -> dict[str, Any]:
        match token:
            case "aws:eks/cluster:Cluster":
                return {
                    "endpoint": "https://stand-in.eks.invalid",
                    "certificateAuthority": {"data": "c3RhbmQtaW4="},
                    "kubernetesNetworkConfig": inputs.get("kubernetesNetworkConfig")
                    or {"serviceIpv4Cidr": "172.20.0.0/16"},
                    "identities": [{"oidcs": [{"issuer": "https://oidc.eks.invalid/id/stand-in"}]}],
                    "vpcConfig": inputs.get("vpcConfig", {})
                    | {"clusterSecurityGroupId": "stand-in-sg-cluster", "vpcId": "stand-in-vpc"},
                }
            case "aws:eks/nodeGroup:NodeGroup":
                return {"nodeGroupName": name, "resources": [{"autoscalingGroups": [{"name": f"eks-{name}"}]}]}
            case "aws:ec2/launchTemplate:LaunchTemplate":
                return {"latestVersion": 1}
            case "aws:acm/certificate:Certificate":
                record = {
                    "resourceRecordName": f"_stand-in.{inputs.get('domainName')}.",
                    "resourceRecordValue": "_stand-in",
                }
                return {"domainValidationOptions": [record]}
            case "aws:route53/record:Record":
                return {"fqdn": name}
            case "aws:iam/role:Role":
                return {"arn": f"arn:{self._partition}:iam::{self._account_id}:role/{name}"}
            case "aws:s3/bucket:Bucket":
                bucket = inputs.get("bucket") or name
                return {"bucket": bucket, "arn": f"arn:{self._partition}:s3:::{bucket}"}
        return {}

    def call(self, args: pulumi.runtime.MockCallArgs) -> tuple[dict[str, Any], list[tuple[str, str]]]:
        account, asked = self._account, args.args
        answers: dict[str, Any] = {}
        match args.token.rpartition(":")[2]:
            case "getAvailabilityZones":
                answers = {"names": [z.name for z in account.zones], "zoneIds": [z.id for z in account.zones]}
            case "getInstanceTypeOfferings":
                types = [value for filter_ in asked.get("filters", ()) for value in filter_["values"]]
                answers = {"locations": [z.name for z in account.zones if any(account.offers(t, z) for t in types)]}
            case "getCallerIdentity":
                answers = {"arn": account.deployer, "accountId": self._account_id}
            case "getPartition":
                answers = {"partition": self._partition, "dnsSuffix": "amazonaws.com"}
            case "getRegion":
                answers = {"region": account.region}
            case "getAddonVersion":
                answers = {"version": f"stand-in-for-{asked['kubernetesVersion']}"}
            case "getHostedZoneId":
                answers = {"id": "stand-in-zone"}
            case "getVpc":
                answers = {"cidrBlock": account.vpc_cidr}
            case "getSubnet" if subnet := account.subnets.get(asked.get("id", "")):
                zone = subnet.zone
                answers = {"vpcId": subnet.vpc_id, "availabilityZone": zone.name, "availabilityZoneId": zone.id}
            case function if account.cluster:
                answers = _of_cluster(function, asked, account.cluster)
        return {**asked, **answers}, []


def _of_cluster(function: str, asked: dict[str, Any], cluster: FoundCluster) -> dict[str, Any]:
    match function:
        case "getCluster":
            return _described(cluster)
        case "getOpenIdConnectProvider":
            return {"clientIdLists": list(cluster.oidc_audiences)}
        case "getAccessEntry" if (groups := cluster.others_entries.get(asked["principalArn"])) is not None:
            return {"accessEntryArn": "stand-in-entry", "kubernetesGroups": list(groups)}
    return {}


def _described(cluster: FoundCluster) -> dict[str, Any]:
    return {
        "arn": cluster.arn,
        "version": cluster.version,
        "status": cluster.status,
        "endpoint": cluster.endpoint,
        "certificateAuthorities": [{"data": cluster.authority}],
        "identities": [{"oidcs": [{"issuer": cluster.oidc_issuer}]}],
        "accessConfigs": [{"authenticationMode": cluster.authentication_mode}],
        "kubernetesNetworkConfigs": [
            {"ipFamily": "ipv6" if cluster.is_ipv6 else "ipv4", "serviceIpv4Cidr": cluster.service_cidr}
        ],
        "vpcConfig": {
            "vpcId": cluster.vpc_id,
            "subnetIds": list(cluster.subnet_ids),
            "clusterSecurityGroupId": cluster.security_group_id,
        },
    }
