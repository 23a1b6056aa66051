"""Disks, buckets and file systems."""

from collections.abc import Iterator

from eks_gpu_policies.documents import admits_anyone, allowing_statements
from eks_gpu_policies.resources import NODE_CLASS, STORAGE_CLASS_KIND, Resource
from eks_gpu_policies.rule import Context, rule
from eks_gpu_policies.settings import Settings
from eks_gpu_policies.values import Value

_INSTANCES = ("ec2.Instance", "ec2.SpotInstanceRequest", "ec2.LaunchConfiguration")
_VOLUME = "kubernetes:core/v1:PersistentVolume"
_VIA_MOUNT_TARGET = "elasticfilesystem:AccessedViaMountTarget"


@rule(
    "disks-encrypted",
    *_INSTANCES,
    "ec2.LaunchTemplate",
    "eks.NodeGroup",
    NODE_CLASS,
    "ebs.Volume",
    "efs.FileSystem",
    STORAGE_CLASS_KIND,
    description="Disks are encrypted, whatever the account's default.",
)
def disks_encrypted(resource: Resource, _: Context[Settings]) -> Iterator[str]:
    if resource.kind == "eks.NodeGroup" and not resource["launchTemplate"].given:
        yield "EKS does not encrypt the root disk by itself. Give the group a launch template with an encrypted disk."
    if resource.kind == "ec2.LaunchTemplate" and not resource["blockDeviceMappings"].given:
        yield 'The root disk is the AMI\'s, unencrypted. Add blockDeviceMappings for it, with ebs.encrypted: "true".'
    for disk in _disks(resource):
        if disk["encrypted"].is_not_true:
            yield f"The disk is not encrypted. Set {disk['encrypted'].path} to true."


def _disks(resource: Resource) -> list[Value]:
    if resource.kind == NODE_CLASS:  # with none, Karpenter makes an encrypted root disk
        return [item["ebs"] for item in resource["spec"]["blockDeviceMappings"]]
    if resource.kind == "ec2.LaunchTemplate":
        mappings = resource["blockDeviceMappings"]
        return [
            item["ebs"] for item in mappings if item["virtualName"].raw in (None, "") and item["noDevice"].raw is None
        ]
    if resource.kind in _INSTANCES:
        left_to_template = resource["launchTemplate"].given and not resource["rootBlockDevice"].given
        return [*([] if left_to_template else [resource["rootBlockDevice"]]), *resource["ebsBlockDevices"]]
    if resource.kind == STORAGE_CLASS_KIND:
        return [resource["parameters"]] if "ebs" in resource["provisioner"].text.replace("-", ".").split(".") else []
    return [] if resource.kind == "eks.NodeGroup" else [Value(resource.raw_inputs)]


_ACCESS_BLOCKS = ("s3.BucketPublicAccessBlock", "s3.AccountPublicAccessBlock")
_BLOCKS = ("blockPublicAcls", "blockPublicPolicy", "ignorePublicAcls", "restrictPublicBuckets")
_PUBLIC_ACLS = ("public-read", "public-read-write", "authenticated-read")


@rule(
    "no-public-buckets",
    *_ACCESS_BLOCKS,
    *(f"s3.{name}" for name in ("Bucket", "BucketV2", "BucketAcl", "BucketAclV2", "BucketPolicy")),
    *(f"s3.{name}" for name in ("BucketObject", "BucketObjectv2")),
    description="No bucket or object is public.",
)
def no_public_buckets(resource: Resource, _: Context[Settings]) -> Iterator[str]:
    if resource.kind in _ACCESS_BLOCKS and (off := [key for key in _BLOCKS if resource[key].is_not_true]):
        yield f"Public access is not fully blocked. Set {', '.join(off)} to true."
    if (acl := resource["acl"].text) in _PUBLIC_ACLS:
        yield f"The ACL {acl} lets strangers in. Remove it, and grant access to a role."
    if any(str(item["uri"].raw).endswith(("/AllUsers", "/AuthenticatedUsers")) for item in resource.maps):
        yield "A grant to AllUsers or AuthenticatedUsers lets strangers in. Remove it, and grant access to a role."
    for statement in allowing_statements(resource["policy"]):
        if admits_anyone(statement):
            yield f"{statement.path} admits anyone. Name the principals, or add a condition such as aws:PrincipalOrgID."


@rule(
    "file-systems-private",
    "efs.FileSystemPolicy",
    "fsx.LustreFileSystem",
    _VOLUME,
    description="A shared file system admits no stranger, and its traffic is encrypted.",
)
def file_systems_private(resource: Resource, _: Context[Settings]) -> Iterator[str]:
    for statement in allowing_statements(resource["policy"]):
        within_the_vpc = statement["Condition"]["Bool"][_VIA_MOUNT_TARGET]
        if admits_anyone(statement) and within_the_vpc.is_not_true:
            yield f"{statement.path} admits anyone. Name the principals, or require {_VIA_MOUNT_TARGET} to be true."
    kind = resource["deploymentType"]
    if resource.kind == "fsx.LustreFileSystem" and kind.known and kind.text in ("", "SCRATCH_1"):
        yield "SCRATCH_1, the default, encrypts no traffic. Set deploymentType to SCRATCH_2 or PERSISTENT_2."
    attributes = resource["spec"]["csi"]["volumeAttributes"].raw if resource.kind == _VOLUME else None
    for key, value in attributes.items() if isinstance(attributes, dict) else ():
        if key.lower() == "encryptintransit" and str(value).lower() in ("false", "f", "0"):  # as the driver reads it
            yield f"The volume is mounted without TLS. Remove {key} from spec.csi.volumeAttributes."


RULES = (disks_encrypted, no_public_buckets, file_systems_private)
