"""The CSI drivers, as EKS add-ons."""

from dataclasses import dataclass

import pulumi
import pulumi_aws as aws

from eks_gpu.plan.cluster.managed_addons import ManagedAddonPlan
from eks_gpu.plan.storage.access import MOUNTPOINT_ACCOUNT
from eks_gpu.plan.storage.kinds import KINDS
from eks_gpu.resources.cluster.handle import ClusterHandle, live_name_of
from eks_gpu.resources.cluster.managed_addon import POD_IDENTITY_SERVICE, managed_addon
from eks_gpu.resources.iam import Role, irsa_role, service_role
from eks_gpu.spec.storage import StorageType


@dataclass(frozen=True)
class Driver:
    addon: aws.eks.Addon
    role: Role | None


def install_driver(name: str, plan: ManagedAddonPlan, cluster: ClusterHandle, parent: pulumi.Resource) -> Driver:
    """With the names and the parent of an entry in `cluster.addons`, so that either can take over from the other."""
    name, opts = f"{name}-{plan.name}", pulumi.ResourceOptions(parent=parent)
    role = None
    if plan.service_accounts:
        role = service_role(
            name, service=POD_IDENTITY_SERVICE, policy_arns=plan.policies, settings=cluster.roles, opts=opts
        )
    elif plan.name == KINDS[StorageType.S3].addon:
        account = MOUNTPOINT_ACCOUNT
        role = irsa_role(name, cluster, namespace="kube-system", service_account=account, statements=(), opts=opts)
    addon = managed_addon(
        name,
        plan,
        cluster_name=live_name_of(cluster),
        cluster_version=cluster.version,
        role=role,
        tags=cluster.tags,
        if_installed="NONE",  # a driver that someone else installed is not ours to take over, and later to delete
        opts=pulumi.ResourceOptions(parent=parent, depends_on=list(cluster.ready_for_pods)),
    )
    return Driver(addon, role)
