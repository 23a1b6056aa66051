"""EFS and FSx for Lustre, new or the user's.

A Lustre is mounted over TCP, not EFA. Its link lists the bucket's objects, loads each when it is first read, and
follows changes.
"""

import json
from dataclasses import dataclass, field

import pulumi
import pulumi_aws as aws

from eks_gpu.plan.account import aws_domain
from eks_gpu.plan.storage.access import efs_statement
from eks_gpu.plan.storage.replacement import Record, frozen_inputs
from eks_gpu.plan.storage.volume import VolumePlan
from eks_gpu.resources.cluster.handle import ClusterHandle
from eks_gpu.resources.component import Component
from eks_gpu.resources.iam import policy_document
from eks_gpu.resources.storage.firewall import open_to_nodes
from eks_gpu.resources.storage.records import Records

_OWNER = 1000  # of every file on a new EFS, whichever user a pod runs as
_BACKUP_DAYS = 7
# The provider waits 30 minutes for a Lustre and 10 for its link, which a large one outlasts.
_PATIENCE = pulumi.CustomTimeouts(create="90m", update="90m", delete="90m")


@dataclass(frozen=True)
class Mountable:
    """What a driver is told of a bucket or a file system, and what must be there before a pod mounts it."""

    handle: pulumi.Input[str] | None = None  # None where any unique text will do
    attributes: dict[str, pulumi.Input[str]] = field(default_factory=dict)
    ready: list[pulumi.Resource] = field(default_factory=list)


class FileSystem(Component):
    file_system_id: pulumi.Input[str]
    mountable: Mountable

    def __init__(
        self,
        name: str,
        volume: VolumePlan,
        *,
        cluster: ClusterHandle,
        records: Records,
        deletion_protection: bool,
        opts: pulumi.ResourceOptions,
    ) -> None:
        super().__init__(name, opts)
        self._prefix, self._volume, self._cluster, self._records = name, volume, cluster, records
        self._tags = {"Name": name, **cluster.tags}
        self._guarded = self.child(
            protect=deletion_protection or None,
            ignore_changes=frozen_inputs(volume, records.deployed.get(volume.name)),
        )
        if volume.spec.id:
            self.file_system_id = volume.spec.id
            self.mountable = self._existing(volume.spec.id)
        else:
            self.mountable = self._lustre() if volume.is_lustre else self._efs()
        self.publish("file_system_id")

    def _existing(self, id_: str) -> Mountable:
        volume, spec = self._volume, self._volume.spec
        if spec.security_group_id:
            _, ready = open_to_nodes(self._prefix, volume, self._cluster, self.child())
        else:
            ready = self._mount_targets(id_) if spec.open_to_nodes and not volume.is_lustre else []
        if not volume.is_lustre:
            return Mountable(id_, {}, ready)
        address = f"{id_}.fsx.{volume.region}.{aws_domain(volume.region)}"
        return Mountable(id_, {"dnsname": address, "mountname": spec.mount_name or ""}, ready)

    def _efs(self) -> Mountable:
        name, volume = self._prefix, self._volume
        system = aws.efs.FileSystem(
            name,
            encrypted=True,
            kms_key_id=volume.kms_key,
            throughput_mode="elastic",  # with the default, a file system that holds little is slow
            tags=self._tags,
            opts=self._guarded,
        )
        self.file_system_id = system.id
        # The root of a new file system is root's alone, so pods get a folder that they can write to.
        entry = aws.efs.AccessPoint(
            name,
            file_system_id=system.id,
            posix_user={"uid": _OWNER, "gid": _OWNER},
            root_directory={
                "path": "/data",
                "creation_info": {"owner_uid": _OWNER, "owner_gid": _OWNER, "permissions": "775"},
            },
            tags=self._tags,
            opts=self.child(),
        )
        document = system.arn.apply(lambda arn: json.dumps(policy_document([efs_statement(arn)])))
        policy = aws.efs.FileSystemPolicy(name, file_system_id=system.id, policy=document, opts=self.child())
        if volume.backups:
            aws.efs.BackupPolicy(name, file_system_id=system.id, backup_policy={"status": "ENABLED"}, opts=self.child())
        ready = [policy, self._record(system.id, 0), *self._mount_targets(system.id)]
        return Mountable(pulumi.Output.concat(system.id, "::", entry.id), {}, ready)

    def _mount_targets(self, id_: pulumi.Input[str]) -> list[pulumi.Resource]:
        """A node finds the file system only through a mount target in its own zone, which can have just one."""
        group, rules = open_to_nodes(self._prefix, self._volume, self._cluster, self.child())
        return [
            aws.efs.MountTarget(
                f"{self._prefix}.{zone}",
                file_system_id=id_,
                subnet_id=subnet,
                security_groups=[group],
                opts=self.child(rules, delete_before_replace=True),
            )
            for zone, subnet in sorted(self._cluster.subnets.items())
        ]

    def _lustre(self) -> Mountable:
        name, volume, subnets = self._prefix, self._volume, self._cluster.subnets
        assert volume.zone is not None, "a new Lustre with no zone is refused"
        group, rules = open_to_nodes(name, volume, self._cluster, self.child())
        own = pulumi.ResourceOptions(depends_on=rules, custom_timeouts=_PATIENCE)
        system = aws.fsx.LustreFileSystem(
            name,
            deployment_type="SCRATCH_2" if volume.spec.scratch else "PERSISTENT_2",
            file_system_type_version="2.15",  # as the client on Amazon Linux 2023; a scratch one would get 2.10
            storage_capacity=volume.size_gib,
            per_unit_storage_throughput=volume.throughput,
            data_compression_type="LZ4",
            automatic_backup_retention_days=None if volume.spec.scratch else _BACKUP_DAYS * volume.backups,
            kms_key_id=volume.kms_key,
            subnet_ids=subnets[volume.zone.id if volume.zone.id in subnets else volume.zone.name],
            security_group_ids=[group],
            tags=self._tags,
            opts=pulumi.ResourceOptions.merge(self._guarded, own),
        )
        self.file_system_id = system.id
        ready = [
            self._record(system.id, system.storage_capacity),
            *([self._link(system)] if volume.spec.source else []),
        ]
        return Mountable(system.id, {"dnsname": system.dns_name, "mountname": system.mount_name}, ready)

    def _link(self, system: aws.fsx.LustreFileSystem) -> pulumi.Resource:
        spec = self._volume.spec
        events: aws.fsx.DataRepositoryAssociationS3ArgsDict = {
            "auto_import_policy": {"events": ["NEW", "CHANGED", "DELETED"]}
        }
        if spec.export:
            events["auto_export_policy"] = {"events": ["NEW", "CHANGED"]}  # no `rm` in a pod empties the bucket
        return aws.fsx.DataRepositoryAssociation(
            self._prefix,
            file_system_id=system.id,
            file_system_path="/",
            data_repository_path=spec.source or "",
            batch_import_meta_data_on_create=True,
            s3=events,
            tags=self._tags,
            # The root can have only one link.
            opts=self.child(delete_before_replace=True, custom_timeouts=_PATIENCE),
        )

    def _record(self, id_: pulumi.Output[str], size_gib: pulumi.Input[int | None]) -> pulumi.Resource:
        """From outputs, so that it follows what AWS did and not what was asked for."""
        volume = self._volume
        return aws.ssm.Parameter(
            self._prefix,
            name=f"{self._records.path}/{volume.name}",
            description="Lets eks-gpu refuse an edit that would replace this file system.",
            type="String",
            insecure_value=pulumi.Output.all(id_, size_gib).apply(
                lambda known: Record.of(volume, known[0], int(known[1] or 0)).text
            ),
            tags=self._tags,
            opts=self.child(),
        )
