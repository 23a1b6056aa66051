"""Whether the buckets, file systems and drivers that `storage` names are there, and whether an edit would lose data."""

from collections.abc import Iterator
from contextlib import suppress

from eks_gpu.core.findings import Report
from eks_gpu.core.names import CLUSTER_TAG
from eks_gpu.live.doctor.account import Survey
from eks_gpu.live.doctor.deployed import describe_cluster
from eks_gpu.live.doctor.file_systems import describe_file_system
from eks_gpu.live.results import Check, Result, UnansweredError
from eks_gpu.live.session import Answer, Aws, tags_of, unless_absent
from eks_gpu.plan.platform import PlatformPlan
from eks_gpu.plan.storage.replacement import check_replacements, read_records
from eks_gpu.plan.storage.storage import StoragePlan
from eks_gpu.plan.storage.volume import VolumePlan

_CHECK = "storage"


def check_storage(aws: Aws, plan: PlatformPlan, survey: Survey, *, cluster: str, records: str) -> Iterator[Result]:
    """`records` is their path. The offline plan has made-up zones, so the edit is judged on the account's own."""
    edit = Check("edit", "storage")
    if not plan.storage.volumes:
        with suppress(UnansweredError):  # most such stacks never had storage
            yield from _losses(aws, edit, plan.storage, records)
        return
    real = None if survey.network_gap else survey.plan
    if real is None:
        yield edit.skipped("The network could not be planned, so deployed file systems were not compared.")
        return
    yield from edit.attempt(_edit(aws, edit, real.storage, records))
    for name, volume in real.storage.volumes.items():
        check = Check(_CHECK, name)
        if volume.spec.source:
            yield from check.attempt(_source(aws, check, volume))
        elif volume.spec.id:
            yield from check.attempt(_existing(aws, check, volume.spec.id, volume, real))
        if volume.spec.security_group_id:
            yield from check.attempt(_open_already(aws, check, volume, cluster))
    for addon in real.storage.drivers:
        yield from Check(_CHECK, addon).attempt(_driver(aws, addon, cluster))


def _edit(aws: Aws, check: Check, storage: StoragePlan, path: str) -> Iterator[Result]:
    yield from list(_losses(aws, check, storage, path)) or [check.ok("No file system will be replaced or deleted.")]


def _losses(aws: Aws, check: Check, storage: StoragePlan, path: str) -> Iterator[Result]:
    report = Report("storage")
    parameters = aws.items("ssm", "get_parameters_by_path", "Parameters", Path=path)
    records = read_records(((one["Name"], one["Value"]) for one in parameters), report)
    check_replacements(storage, records, report)
    for name, record in records.items():
        if (volume := storage.volumes.get(name)) is None:
            report.at(name).warn("removed", f"It is not in the stack file, so {record.id} and all its data will go.")
        elif volume.is_lustre and volume.is_new and not report.at(name).errors and volume.spec.replace != record.id:
            size = (describe_file_system(aws, "fsx", record.id) or {}).get("StorageCapacity", 0)
            if size > volume.size_gib:
                report.at(name, "sizeGib").error("grown", f"{record.id} has grown to {size} GiB. Write that size.")
    for finding in report.findings:
        place = Check(check.name, finding.path)
        yield place.failed(finding.message) if finding.severity == "error" else place.warning(finding.message)


def _source(aws: Aws, check: Check, volume: VolumePlan) -> Iterator[Result]:
    place = {"region": volume.region, "Bucket": volume.bucket, "Prefix": volume.prefix}
    if not (found := unless_absent("NoSuchBucket", aws, "s3", "list_objects_v2", MaxKeys=1, **place)):
        yield check.failed(f"There is no bucket {volume.bucket}. Create it, or correct `source`.")
        return
    region = found["ResponseMetadata"]["HTTPHeaders"].get("x-amz-bucket-region", volume.region)
    if region != volume.region:
        fix = "FSx follows changes only in a bucket of its own region" if volume.is_lustre else "Set `sourceRegion`"
        yield check.failed(f"The bucket is in {region}, not in {volume.region}. {fix}.")
    elif not found.get("Contents") and volume.read_only:
        yield check.warning(f"{volume.spec.source} holds nothing. Upload the files, or correct `source`.")
    else:
        yield check.ok(f"{volume.spec.source} can be listed.")


def _existing(aws: Aws, check: Check, id_: str, volume: VolumePlan, plan: PlatformPlan) -> Iterator[Result]:
    system = describe_file_system(aws, "fsx" if volume.is_lustre else "efs", id_)
    if system is None or (volume.is_lustre and system["FileSystemType"] != "LUSTRE"):
        yield check.failed(f"{aws.region} has no {volume.kind.title} {id_}. Correct `id` or `type`.")
        return
    problems = list(
        _lustre(check, volume, system, plan) if volume.is_lustre else _efs(aws, check, volume, system, plan)
    )
    yield from problems or [check.ok(f"{id_} exists, and fits the stack's network.")]


def _lustre(check: Check, volume: VolumePlan, system: Answer, plan: PlatformPlan) -> Iterator[Result]:
    if (name := system["LustreConfiguration"]["MountName"]) != volume.spec.mount_name:
        yield check.failed(f"Its mount name is another. Write `mountName: {name}`.")
    if system["VpcId"] != plan.network.existing_vpc:
        yield check.warning(f"It is in {system['VpcId']}. Nodes reach it only if their VPC is connected to that one.")


def _efs(aws: Aws, check: Check, volume: VolumePlan, system: Answer, plan: PlatformPlan) -> Iterator[Result]:
    if not system.get("Encrypted"):
        yield check.warning("It is not encrypted, and EFS cannot change that. Copy its files to one that is.")
    targets = aws.items("efs", "describe_mount_targets", "MountTargets", FileSystemId=volume.spec.id)
    if volume.spec.security_group_id or not volume.spec.open_to_nodes:
        served = {one["AvailabilityZoneId"] for one in targets if one["VpcId"] == plan.network.existing_vpc}
        if missing := sorted(zone.name for zone in plan.network.zones if zone.id not in served):
            yield check.failed(f"It has no mount target for the nodes in {', '.join(missing)}. Add one in each zone.")
    elif targets:
        first = targets[0]["MountTargetId"]
        groups = aws.call("efs", "describe_mount_target_security_groups", MountTargetId=first)["SecurityGroups"]
        found = aws.items("ec2", "describe_security_groups", "SecurityGroups", GroupIds=groups) if groups else []
        if not any(CLUSTER_TAG in tags_of(group) for group in found):
            yield check.failed(
                f"It has mount targets in {targets[0]['VpcId']}, so the stack cannot make its own. Name that VPC in"
                f" `network.vpcId`, and their group in `securityGroupId`: {', '.join(groups)}."
            )


def _open_already(aws: Aws, check: Check, volume: VolumePlan, cluster: str) -> Iterator[Result]:
    """EC2 refuses a rule that a group has already, whoever made it."""
    group, found = volume.spec.security_group_id, describe_cluster(aws, cluster)
    if not (nodes := found and found["resourcesVpcConfig"].get("clusterSecurityGroupId")):
        return
    of_the_group = [{"Name": "group-id", "Values": [group]}]
    if group == nodes or any(
        rule.get("ReferencedGroupInfo", {}).get("GroupId") == nodes
        and not rule["IsEgress"]
        and (rule["IpProtocol"], (rule.get("FromPort"), rule.get("ToPort"))) == ("tcp", volume.kind.ports)
        and CLUSTER_TAG not in tags_of(rule)
        for rule in aws.items("ec2", "describe_security_group_rules", "SecurityGroupRules", Filters=of_the_group)
    ):
        yield check.failed(
            f"{group} admits the nodes already, and EC2 refuses a rule twice. Write `openToNodes: false` in place of"
            " `securityGroupId`."
        )


def _driver(aws: Aws, addon: str, cluster: str) -> Iterator[Result]:
    if describe_cluster(aws, cluster) is None or addon not in aws.items(
        "eks", "list_addons", "addons", clusterName=cluster
    ):
        return
    installed = aws.call("eks", "describe_addon", clusterName=cluster, addonName=addon)["addon"]
    if CLUSTER_TAG not in tags_of(installed):
        yield Check(_CHECK, addon).failed(
            "The cluster has this add-on from elsewhere, so the stack cannot install it. Give its storage"
            " `installDriver: false`."
        )
