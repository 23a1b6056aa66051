"""What EKS and its drivers make by themselves and can leave behind, since no state records it."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from eks_gpu.core.names import CLUSTER_TAG
from eks_gpu.live.doctor.balancer_leftovers import left_by_the_controller
from eks_gpu.live.doctor.deployed import describe_cluster
from eks_gpu.live.doctor.file_systems import file_systems
from eks_gpu.live.doctor.karpenter_instances import left_by_karpenter
from eks_gpu.live.results import Check, Result, UnansweredError
from eks_gpu.live.session import Answer, Aws, tags_of
from eks_gpu.plan.encryption import cluster_log_group

_CHECK = "leftover"
_CNI_CLUSTER_TAG = "cluster.k8s.amazonaws.com/name"
_CNI_CREATED_TAG = "node.k8s.amazonaws.com/createdAt"
_ATTACHING = timedelta(minutes=5)  # as long as the CNI itself waits before it takes an interface for leaked
_CLAIM_TAG = "kubernetes.io/created-for/pvc/"


def check_leftovers(aws: Aws, cluster: str) -> Iterator[Result]:
    """In an order in which they can be deleted."""
    try:
        live = describe_cluster(aws, cluster)
    except UnansweredError as error:
        yield Check(_CHECK, cluster).unknown(error)
        return
    if live and tags_of(live).get(CLUSTER_TAG) != cluster:
        yield Check(_CHECK, cluster).skipped("The cluster of this name is not this stack's.")
        return
    searches = {"Karpenter's instances": left_by_karpenter(aws, cluster, cluster)}
    searches |= {"network interfaces": _interfaces(aws, cluster), "volumes": _volumes(aws, cluster, live)}
    if live is None:
        searches |= {"file systems": _file_systems(aws, cluster)}
        searches |= {"security groups": _security_groups(aws, cluster), "log group": _log_group(aws, cluster)}
        searches["load balancers"] = left_by_the_controller(aws, cluster)
    results = [result for subject, search in searches.items() for result in Check(_CHECK, subject).attempt(search)]
    yield from results or [Check(_CHECK, cluster).ok("EKS, the CNI and the EBS driver have left nothing behind.")]


def _filters(values: dict[str, str]) -> list[Answer]:
    return [{"Name": name, "Values": [value]} for name, value in values.items()]


def _interfaces(aws: Aws, cluster: str) -> Iterator[Result]:
    unattached = _filters({"status": "available"})
    vpcs = aws.items("ec2", "describe_vpcs", "Vpcs", Filters=_filters({f"tag:{CLUSTER_TAG}": cluster}))
    own_vpcs = {vpc["VpcId"] for vpc in vpcs}
    for interface in aws.items("ec2", "describe_network_interfaces", "NetworkInterfaces", Filters=unattached):
        tags, id_ = tags_of({"Tags": interface.get("TagSet")}), interface["NetworkInterfaceId"]
        # The CNI names the cluster only if it has been told the name.
        owner = tags.get(_CNI_CLUSTER_TAG, cluster if interface["VpcId"] in own_vpcs else None)
        if owner == cluster and interface.get("Description", "").startswith("aws-K8S-") and not _is_new(tags):
            yield Check(_CHECK, id_).warning(
                f"The CNI left this network interface in {interface['SubnetId']}. It holds addresses, and a destroy"
                " cannot delete that subnet or the interface's security groups. Delete it:",
                aws.command("ec2", "delete-network-interface", "--network-interface-id", id_),
            )


def _is_new(tags: dict[str, str]) -> bool:
    try:
        return datetime.now(UTC) - datetime.fromisoformat(tags[_CNI_CREATED_TAG]) < _ATTACHING
    except (KeyError, ValueError, TypeError):
        return False


def _volumes(aws: Aws, cluster: str, live: Answer | None) -> Iterator[Result]:
    unattached = _filters({"status": "available", "tag-key": "CSIVolumeName"})
    for volume in aws.items("ec2", "describe_volumes", "Volumes", Filters=unattached):
        tags, id_ = tags_of(volume), volume["VolumeId"]
        ours = tags.get(CLUSTER_TAG) == cluster or tags.get(f"kubernetes.io/cluster/{cluster}") == "owned"
        # A running cluster's volume is unattached whenever no pod uses its claim.
        if ours and (live is None or volume["CreateTime"] < live["createdAt"]):
            claim = "/".join(filter(None, (tags.get(f"{_CLAIM_TAG}{part}") for part in ("namespace", "name"))))
            yield Check(_CHECK, id_).warning(
                f"The volume of the claim {claim or tags['CSIVolumeName']} has outlived its cluster, and its"
                f" {volume['Size']} GiB are still billed. If you need none of its data, delete it:",
                aws.command("ec2", "delete-volume", "--volume-id", id_),
            )


def _file_systems(aws: Aws, cluster: str) -> Iterator[Result]:
    """One that was protected, or taken out of the state, outlasts a destroy."""
    found = list(file_systems(aws, cluster))
    for system in (one for one in found if one.holds_data):
        targets = [one for one in found if one.marks.get("fileSystemId") == system.id]
        yield Check(_CHECK, system.id).warning(
            f"The file system {system.marks['Name']} has outlived its cluster, and is still billed. If the stack no"
            " longer has it and you need none of its data, delete it:",
            *(aws.command(*words) for one in (*targets, system) for words in one.deletion),
        )


def _security_groups(aws: Aws, cluster: str) -> Iterator[Result]:
    """EKS cannot delete its own group while a leaked interface uses it."""
    owned = _filters({f"tag:kubernetes.io/cluster/{cluster}": "owned"})
    for group in aws.items("ec2", "describe_security_groups", "SecurityGroups", Filters=owned):
        if group["GroupName"].startswith(f"eks-cluster-sg-{cluster}-"):
            yield Check(_CHECK, group["GroupId"]).warning(
                f"EKS left this security group, and a destroy cannot delete {group['VpcId']} around it. Delete it:",
                aws.command("ec2", "delete-security-group", "--group-id", group["GroupId"]),
            )


def _log_group(aws: Aws, cluster: str) -> Iterator[Result]:
    """EKS delivers a deleted cluster's last lines with its service-linked role, which no policy of ours can bind."""
    name = cluster_log_group(cluster)
    for group in aws.items("logs", "describe_log_groups", "logGroups", logGroupNamePrefix=name):
        if group["logGroupName"] != name:
            continue
        tags = tags_of(aws.call("logs", "list_tags_for_resource", resourceArn=group["arn"].removesuffix(":*")))
        if tags.get(CLUSTER_TAG) != cluster:
            yield Check(_CHECK, name).failed(
                "This log group is not the stack's, so `pulumi up` would fail on its name. EKS makes one for a deleted"
                " cluster's last log lines. Export any that you need, then delete it:",
                aws.command("logs", "delete-log-group", "--log-group-name", name),
            )
