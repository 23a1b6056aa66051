"""The `storage` key: a bucket's prefix or a file system, which many pods mount at once."""

import posixpath
import re
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field

from eks_gpu.core.spelling import letters, quoted
from eks_gpu.spec.base import Choice, Spec
from eks_gpu.spec.field_types import KeyArn, Namespace, Region, Zone, shaped

# No comma, which would end a mount option, and none of IAM's wildcards.
_S3_PREFIX = re.compile(r"s3://([a-z0-9][a-z0-9.-]{1,61}[a-z0-9])((?:/[\w!.'()=+@-]+)*)/*", re.ASCII)
_OTHER_NAMES = {"fsx": "lustre", "fsxlustre": "lustre", "fsxforlustre": "lustre", "mountpoint": "s3", "nfs": "efs"}


def _source(value: str) -> str:
    match = _S3_PREFIX.fullmatch(value.strip())
    if not match or len(value) > 900 or (match[2] and posixpath.normpath(match[2]) != match[2]):
        raise ValueError(
            f"{quoted(value)} is not an S3 prefix that can be mounted. Write s3://bucket/prefix, with a lower-case"
            " bucket name and no spaces, commas, wildcards or `..`."
        )
    return f"s3://{match[1]}{match[2]}"


def _our_name(value: object) -> object:
    if isinstance(value, str) and (meant := _OTHER_NAMES.get(letters(value))):
        raise ValueError(f"That has another name here. Write `type: {meant}`.")
    return value


FileSystemId = Annotated[str, shaped(r"fs-[0-9a-f]{8,40}", "a file system's ID, such as fs-0123456789abcdef0")]
GroupId = Annotated[str, shaped(r"sg-[0-9a-f]{8,17}", "a security group's ID, such as sg-0123456789abcdef0")]
MountName = Annotated[str, shaped(r"[A-Za-z0-9_-]{1,8}", "a Lustre mount name: at most 8 letters, digits, - and _")]


class StorageType(Choice):
    S3 = "s3"
    EFS = "efs"
    LUSTRE = "lustre"


class StorageSpec(Spec):
    """An S3 prefix through Mountpoint, an EFS file system, or FSx for Lustre."""

    type: Annotated[StorageType, BeforeValidator(_our_name)] = Field(description="What kind of storage it is.")
    teams: tuple[Namespace, ...] = Field(default=(), description="Teams that get a claim of this storage's name.")
    read_only: bool | None = Field(default=None, description="Whether pods may only read. Default: true for `s3`.")
    source: Annotated[str, AfterValidator(_source)] | None = Field(
        default=None, description="s3://bucket/prefix: what `s3` mounts, or what a new Lustre is linked to."
    )
    source_region: Region | None = Field(default=None, description="For `s3`: the bucket's region, if it is another.")
    source_kms_key: KeyArn | None = Field(default=None, description="For `s3`: the KMS key of the bucket's objects.")
    export: bool = Field(default=False, description="Lustre writes new and changed files back to `source`.")
    size_gib: int | None = Field(
        default=None,
        ge=1,
        le=2**30,
        description="Lustre's size: 1200, the default, or a multiple of 2400. For EFS: what to count in the cost.",
    )
    zone: Zone | None = Field(default=None, description="Lustre's zone.")
    throughput: int | None = Field(
        default=None, description="Lustre's MB/s for each TiB: 125, the default, or 250, 500 or 1000."
    )
    scratch: bool = Field(default=False, description="A Lustre that keeps no second copy, so a failure loses files.")
    backups: bool | None = Field(default=None, description="Daily backups. Default: on for a new EFS in prod.")
    id: FileSystemId | None = Field(default=None, description="A file system that you have, in place of a new one.")
    mount_name: MountName | None = Field(default=None, description="With `id`: the Lustre's mount name.")
    security_group_id: GroupId | None = Field(
        default=None, description="With `id`: the file system's security group, which is opened to the nodes."
    )
    open_to_nodes: bool = Field(
        default=True, description="With `id`: false if the nodes can reach it already, so that the stack adds nothing."
    )
    replace: FileSystemId | None = Field(
        default=None, description="The ID of a deployed file system that this edit may delete, with all its data."
    )
    install_driver: bool = Field(default=True, description="Set it to false if the cluster already has the driver.")
