"""Stand-ins for what a stack names and only the user's account has."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from ipaddress import IPv4Network
from pathlib import Path
from typing import Any

from botocore.exceptions import ClientError

from eks_gpu.plan.account import Zone, pool_zones
from eks_gpu.spec.platform import PlatformSpec
from eks_gpu.spec.storage import StorageSpec, StorageType
from eks_gpu.stackfile.project import Stack
from eks_gpu.stackfile.review import review_stack
from eks_gpu_sandbox.cloud import MOUNT_NAME_TAG, STAND_IN_TAG
from eks_gpu_sandbox.cloud.https_stand_ins import provide_zones_and_certificates
from eks_gpu_sandbox.egress_stand_ins import provide_egress
from eks_gpu_sandbox.errors import SandboxError
from eks_gpu_sandbox.key_stand_ins import provide_key_and_workspace
from eks_gpu_sandbox.simulation import owner
from eks_gpu_sandbox.state import DEFAULT_ACCOUNT, Sandbox

_EXAMPLE_MODELS = Path("models", "example")
_VPC_RANGES = (IPv4Network("10.250.0.0/16"), IPv4Network("192.168.0.0/16"))


def account_for(spec: PlatformSpec) -> str:
    """The first admin deploys. Failing that, a policy tells, since a role takes only its own account's."""
    return next((arn.split(":")[4] for arn in (*spec.cluster.admins, *_own_policies(spec))), DEFAULT_ACCOUNT)


def provide(sandbox: Sandbox, stack: Stack) -> None:
    """Safe to repeat after an edit. A refused stack gets nothing: its program will say why."""
    if (plan := review_stack(stack).plan) is None:
        return
    spec = owner.with_network(plan.spec)
    try:
        _deployer(sandbox, spec)
        _policies(sandbox, spec)
        provide_key_and_workspace(sandbox, spec)
        _offerings(sandbox, spec)
        _network(sandbox, spec)
        provide_egress(sandbox, spec, plan.network.endpoints)
        _security_groups(sandbox, spec)
        provide_zones_and_certificates(sandbox, spec)
        owner.provide(sandbox, plan)
        _buckets(sandbox, spec, stack.project.root / _EXAMPLE_MODELS)
        _storage(sandbox, spec)
    except ClientError as error:
        raise SandboxError(f"The sandbox could not stand in for your account: {error}") from error
    for pool in spec.all_pools:
        for name in filter(None, (pool.capacity.reservation_id, pool.capacity.placement_group)):
            sandbox.note("stand-in", name, "taken to exist, and to have room")


def _deployer(sandbox: Sandbox, spec: PlatformSpec) -> None:
    partition = sandbox.aws("sts").meta.partition
    arn = next(iter(spec.cluster.admins), f"arn:{partition}:iam::{sandbox.account}:role/sandbox-deployer")
    kind, path, name = _parts(arn)
    if kind == "role":
        trust = _document(Action="sts:AssumeRole", Principal={"AWS": sandbox.account})
        with _unless_it_exists():
            sandbox.aws("iam").create_role(RoleName=name, Path=path, AssumeRolePolicyDocument=trust)
    sandbox.remember("caller", arn)
    sandbox.note("stand-in", "deployer", arn)


def _own_policies(spec: PlatformSpec) -> list[str]:
    arns = [
        *filter(None, [spec.permissions_boundary]),
        *(arn for pool in spec.all_pools for arn in pool.node_policies),
        *(arn for team in spec.cluster.teams.values() for arn in team.policies),
        *(arn for addon in spec.cluster.addons.values() for arn in addon.policies),
    ]
    return [arn for arn in arns if arn.split(":")[4] != "aws"]


def _policies(sandbox: Sandbox, spec: PlatformSpec) -> None:
    for arn in _own_policies(spec):
        _, path, name = _parts(arn)
        document = _document(Action="sts:GetCallerIdentity", Resource="*")
        with _unless_it_exists():
            sandbox.aws("iam").create_policy(PolicyName=name, Path=path, PolicyDocument=document)
        sandbox.note("stand-in", arn, "a policy that grants nothing")


def _offerings(sandbox: Sandbox, spec: PlatformSpec) -> None:
    """moto knows where each type was offered to one account, when it was released."""
    ec2, zones = sandbox.aws("ec2"), _zones(sandbox)
    added: dict[str, dict[str, str]] = sandbox.recall("offerings", {})
    for pool in spec.all_pools:
        pinned = [zone for zone in zones if {zone.name, zone.id} & {*pool.zones}]
        allowed = [zone for zone in zones if {zone.name, zone.id} & {*spec.network.zones}] or zones
        for instance_type in (pool.instance_type, *pool.fallback_types):
            filters = [{"Name": "instance-type", "Values": [instance_type]}]
            found = ec2.describe_instance_type_offerings(LocationType="availability-zone", Filters=filters)
            offered = {offering["Location"] for offering in found["InstanceTypeOfferings"]}
            is_usable = not spec.network.vpc_id and offered & {zone.name for zone in allowed}
            wanted = pinned or ([] if is_usable else allowed)
            if missing := {zone.name: zone.id for zone in wanted if zone.name not in offered}:
                added[instance_type] = added.get(instance_type, {}) | missing
                places = ", ".join(added[instance_type])
                sandbox.note("stand-in", instance_type, f"taken to be offered in {places}, where moto does not list it")
    sandbox.remember("offerings", added)


def _network(sandbox: Sandbox, spec: PlatformSpec) -> None:
    if not (vpc := spec.network.vpc_id):
        return
    ec2, services = sandbox.aws("ec2"), IPv4Network(spec.cluster.service_cidr or "172.20.0.0/16")
    cidr = next(cidr for cidr in _VPC_RANGES if not cidr.overlaps(services))
    ranges = [str(part) for part in cidr.subnets(prefixlen_diff=4)]
    named = set(pool_zones(spec))
    zones = sorted(_zones(sandbox), key=lambda zone: (not {zone.name, zone.id} & named, not zone.holds_control_plane))
    in_vpc = [{"Name": "vpc-id", "Values": [vpc]}]
    if not ec2.describe_vpcs(Filters=in_vpc)["Vpcs"]:
        ec2.create_vpc(CidrBlock=str(cidr), TagSpecifications=_as("vpc", vpc))
        ec2.modify_vpc_attribute(VpcId=vpc, EnableDnsHostnames={"Value": True})
        public = ec2.create_subnet(VpcId=vpc, CidrBlock=ranges[-1])["Subnet"]["SubnetId"]
        ec2.create_nat_gateway(SubnetId=public, AllocationId=ec2.allocate_address()["AllocationId"])
    made = [subnet["SubnetId"] for subnet in ec2.describe_subnets(Filters=in_vpc)["Subnets"]]
    new = [subnet for subnet in dict.fromkeys(spec.network.private_subnet_ids) if subnet not in made]
    for at, subnet in enumerate(new, start=len(made) - 1):
        zone = zones[at % len(zones)].name
        ec2.create_subnet(
            VpcId=vpc, CidrBlock=ranges[at], AvailabilityZone=zone, TagSpecifications=_as("subnet", subnet)
        )
    way_out = "NAT" if spec.network.has_internet else "the stack's endpoints"
    sandbox.note("stand-in", vpc, f"a VPC of {cidr} with {way_out}, and each of your subnets in a zone of its own")


def _security_groups(sandbox: Sandbox, spec: PlatformSpec) -> None:
    groups = {group for pool in spec.all_pools for group in pool.security_group_ids}
    for group in groups | {entry.security_group_id for entry in spec.storage.values() if entry.security_group_id}:
        home = {"VpcId": spec.network.vpc_id} if spec.network.vpc_id else {}
        with _unless_it_exists():
            sandbox.aws("ec2").create_security_group(
                GroupName=f"for-{group}", Description="Stand-in", TagSpecifications=_as("security-group", group), **home
            )
        sandbox.note("stand-in", group, "an empty security group")


def _buckets(sandbox: Sandbox, spec: PlatformSpec, example: Path) -> None:
    files = [file for file in example.rglob("*") if file.is_file() and "__pycache__" not in file.parts]
    for service in spec.triton.values():
        if service.uploads_models:
            continue
        bucket, _, prefix = service.models.removeprefix("s3://").partition("/")
        s3 = _bucket(sandbox, bucket, service.models_region or spec.region)
        folder = f"{prefix.rstrip('/')}/".lstrip("/")
        if s3.list_objects_v2(Bucket=bucket, Prefix=folder, MaxKeys=1).get("Contents"):
            continue  # filled before, perhaps with the user's own models
        for file in files:
            s3.put_object(Bucket=bucket, Key=folder + file.relative_to(example).as_posix(), Body=file.read_bytes())
        content = f"holds {_EXAMPLE_MODELS}" if files else f"is empty, since the project has no {_EXAMPLE_MODELS}"
        sandbox.note("stand-in", service.models, f"a bucket that {content}")


def _bucket(sandbox: Sandbox, name: str, region: str) -> Any:
    """Returns the client that reaches it."""
    s3 = sandbox.aws("s3", region)
    place = {} if region == "us-east-1" else {"CreateBucketConfiguration": {"LocationConstraint": region}}
    with _unless_it_exists():
        s3.create_bucket(Bucket=name, **place)
    return s3


def _storage(sandbox: Sandbox, spec: PlatformSpec) -> None:
    for entry in spec.storage.values():
        sandbox.note("simulated", "Storage", "claims are bound, but no driver runs and pods mount nothing")
        if entry.source:
            bucket, _, prefix = f"{entry.source}/".removeprefix("s3://").partition("/")
            s3 = _bucket(sandbox, bucket, entry.source_region or spec.region)
            if not s3.list_objects_v2(Bucket=bucket, Prefix=prefix, MaxKeys=1).get("Contents"):
                s3.put_object(Bucket=bucket, Key=f"{prefix}stand-in", Body=b"")
                sandbox.note("stand-in", entry.source, "a bucket that holds one empty file")
        if entry.id:
            (_lustre if entry.type is StorageType.LUSTRE else _efs)(sandbox, spec, entry)
            sandbox.note("stand-in", entry.id, "an empty file system")


def _efs(sandbox: Sandbox, spec: PlatformSpec, entry: StorageSpec) -> None:
    efs = sandbox.aws("efs")
    if any(one["FileSystemId"] == entry.id for one in efs.describe_file_systems(MaxItems=100)["FileSystems"]):
        return
    efs.create_file_system(CreationToken=entry.id, Encrypted=True, Tags=[{"Key": STAND_IN_TAG, "Value": entry.id}])
    for subnet in spec.network.private_subnet_ids if entry.security_group_id else ():
        efs.create_mount_target(FileSystemId=entry.id, SubnetId=subnet, SecurityGroups=[entry.security_group_id])


def _lustre(sandbox: Sandbox, spec: PlatformSpec, entry: StorageSpec) -> None:
    fsx = sandbox.aws("fsx")
    if any(one["FileSystemId"] == entry.id for one in fsx.describe_file_systems()["FileSystems"]):
        return
    subnets = spec.network.private_subnet_ids or [sandbox.aws("ec2").describe_subnets()["Subnets"][0]["SubnetId"]]
    tags = {STAND_IN_TAG: entry.id, MOUNT_NAME_TAG: entry.mount_name}
    fsx.create_file_system(
        FileSystemType="LUSTRE",
        StorageCapacity=1200,
        SubnetIds=[subnets[0]],
        Tags=[{"Key": key, "Value": value} for key, value in tags.items()],
    )


def _zones(sandbox: Sandbox) -> list[Zone]:
    found = sandbox.aws("ec2").describe_availability_zones()["AvailabilityZones"]
    return [Zone(zone["ZoneName"], zone["ZoneId"]) for zone in found]


def _parts(arn: str) -> tuple[str, str, str]:
    """An IAM ARN's kind, path and name."""
    kind, *folders = arn.split(":", 5)[5].split("/")
    return kind, "/".join(["", *folders[:-1], ""]), "".join(folders[-1:])


def _document(**statement: Any) -> str:
    return json.dumps({"Version": "2012-10-17", "Statement": [{"Effect": "Allow", **statement}]})


def _as(kind: str, identifier: str) -> list[dict[str, Any]]:
    return [{"ResourceType": kind, "Tags": [{"Key": STAND_IN_TAG, "Value": identifier}]}]


@contextmanager
def _unless_it_exists() -> Iterator[None]:
    try:
        yield
    except ClientError as error:
        if not any(word in error.response["Error"]["Code"] for word in ("Already", "Duplicate")):
            raise
