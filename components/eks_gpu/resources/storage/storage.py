"""All of a platform's storage, and the claims by which namespaces mount it."""

import json
from collections.abc import Sequence

import pulumi
import pulumi_aws as aws
from pulumi_kubernetes.core import v1 as core

from eks_gpu.core.names import digest
from eks_gpu.plan.storage.access import mountpoint_statements
from eks_gpu.plan.storage.claims import CLAIM_MIB, STORAGE_LABEL, access_mode, mount_options
from eks_gpu.plan.storage.storage import StoragePlan
from eks_gpu.plan.storage.volume import VolumePlan
from eks_gpu.resources.cluster.handle import ClusterHandle
from eks_gpu.resources.component import Component
from eks_gpu.resources.iam import policy_document
from eks_gpu.resources.storage.claim import Claim
from eks_gpu.resources.storage.drivers import install_driver
from eks_gpu.resources.storage.file_systems import FileSystem, Mountable
from eks_gpu.resources.storage.records import Records
from eks_gpu.spec.storage import StorageType
from eks_gpu.spec.triton import TritonSpec


class Storage(Component):
    """The drivers become children of `addon_parent`. `teams` are what makes the teams' namespaces and quotas."""

    file_system_ids: dict[str, pulumi.Input[str]]

    def __init__(
        self,
        name: str,
        plan: StoragePlan,
        *,
        cluster: ClusterHandle,
        records: Records,
        deletion_protection: bool,
        addon_parent: pulumi.Resource,
        teams: Sequence[pulumi.Resource],
        opts: pulumi.ResourceOptions,
    ) -> None:
        super().__init__(name, cluster.for_pods(opts, wait=False))
        self._prefix, self._plan, self._cluster = f"{name}-storage", plan, cluster
        self._drivers = {key: install_driver(name, one, cluster, addon_parent) for key, one in plan.drivers.items()}
        self._mountables: dict[str, Mountable] = {}
        self._claims: dict[tuple[str, str], Claim] = {}
        self.file_system_ids = {}
        for key, volume in plan.volumes.items():
            if volume.spec.type is StorageType.S3:
                self._mountables[key] = self._bucket(volume)
            else:
                system = FileSystem(
                    f"{self._prefix}-{key}",
                    volume,
                    cluster=cluster,
                    records=records,
                    deletion_protection=deletion_protection,
                    opts=self.child(),
                )
                self._mountables[key], self.file_system_ids[key] = system.mountable, system.file_system_id
            for team in dict.fromkeys(volume.spec.teams):
                self._claim(volume, team, teams, for_team=True)
        self.publish("file_system_ids")

    def claims(self, service: TritonSpec, after: Sequence[pulumi.Resource]) -> dict[str, Claim]:
        """By the storage's name. The services of a namespace share them."""
        names, namespace = sorted(set(service.volumes.values())), service.namespace
        for name in names:
            if (name, namespace) not in self._claims:
                self._claims[name, namespace] = self._claim(self._plan.volumes[name], namespace, after, for_team=False)
        return {name: self._claims[name, namespace] for name in names}

    def _bucket(self, volume: VolumePlan) -> Mountable:
        ready: list[pulumi.Resource] = []
        if (driver := self._drivers.get(volume.kind.addon)) and driver.role:
            document = json.dumps(policy_document(mountpoint_statements(volume)))
            # Named by its content, so that pods with the old mount keep their access until they have gone.
            name = f"{self._prefix}-{volume.name}-{digest(document)}"
            ready.append(aws.iam.RolePolicy(name, role=driver.role.name, policy=document, opts=self.child()))
        return Mountable(None, {"bucketName": volume.bucket}, ready)

    def _claim(self, volume: VolumePlan, namespace: str, after: Sequence[pulumi.Resource], *, for_team: bool) -> Claim:
        mountable, options = self._mountables[volume.name], mount_options(volume)
        driver = self._drivers.get(volume.kind.addon)
        # A bound volume cannot change, and a claim in use cannot go. Under new names, pods roll over to the new pair.
        version = pulumi.Output.all(mountable.handle, mountable.attributes, options).apply(digest)
        volume_name = pulumi.Output.concat(f"{namespace}.{volume.name}.", version)
        claim_name = volume.name if for_team else pulumi.Output.concat(f"{volume.name}-", version)
        name, labels = f"{self._prefix}-{volume.name}.{namespace}", {STORAGE_LABEL: volume.name}
        modes, size = [access_mode(volume)], {"storage": f"{CLAIM_MIB}Mi"}
        csi: core.CSIPersistentVolumeSourceArgsDict = {
            "driver": volume.kind.csi_driver,
            "volume_handle": volume_name if mountable.handle is None else mountable.handle,
        }
        if mountable.attributes:
            csi["volume_attributes"] = mountable.attributes
        spec: core.PersistentVolumeSpecArgsDict = {
            "access_modes": modes,
            "capacity": size,
            "storage_class_name": "",
            "persistent_volume_reclaim_policy": "Retain",
            "claim_ref": {"namespace": namespace, "name": claim_name},  # no other claim can take it
            "csi": csi,
        }
        if options:
            spec["mount_options"] = options
        needed = [*self._cluster.ready_for_pods, *mountable.ready, *([driver.addon] if driver else [])]
        persistent = core.PersistentVolume(
            name, metadata={"name": volume_name, "labels": labels}, spec=spec, opts=self.child(needed)
        )
        # Unknown while the volume is new, so no preview tries the claim against a quota that is yet to grow.
        made: pulumi.Output[str] = persistent.id.apply(lambda _: volume_name)
        claim = core.PersistentVolumeClaim(
            name,
            metadata={"name": claim_name, "namespace": namespace, "labels": labels},
            spec={
                "access_modes": modes,
                "storage_class_name": "",  # left out, it would be the cluster's default
                "volume_name": made,
                "resources": {"requests": size},
            },
            opts=self.child([persistent, *after]),
        )
        return Claim(claim.metadata.apply(lambda metadata: metadata.name or ""), volume.read_only)
