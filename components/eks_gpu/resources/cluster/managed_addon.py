"""An EKS add-on, for the cluster's own and for storage's drivers alike."""

import json
from collections.abc import Mapping
from typing import Literal

import pulumi
import pulumi_aws as aws

from eks_gpu.plan.cluster.managed_addons import ManagedAddonPlan
from eks_gpu.resources.iam import Role

POD_IDENTITY_SERVICE = "pods.eks.amazonaws.com"


def managed_addon(
    name: str,
    plan: ManagedAddonPlan,
    *,
    cluster_name: pulumi.Input[str],
    cluster_version: str,
    role: Role | None,
    tags: Mapping[str, str],
    if_installed: Literal["OVERWRITE", "NONE"],
    opts: pulumi.ResourceOptions,
) -> aws.eks.Addon:
    """`role` is for the plan's service accounts through Pod Identity, or for IRSA if the plan names none."""
    identities: list[aws.eks.AddonPodIdentityAssociationArgsDict] = [
        {"role_arn": role.arn, "service_account": account} for account in plan.service_accounts if role
    ]
    # With no version, an add-on would stay behind when the cluster is upgraded.
    version: pulumi.Input[str] = (
        plan.version
        or aws.eks.get_addon_version_output(
            addon_name=plan.name, kubernetes_version=cluster_version, opts=pulumi.InvokeOptions(parent=opts.parent)
        ).version
    )
    return aws.eks.Addon(
        name,
        cluster_name=cluster_name,
        addon_name=plan.name,
        addon_version=version,
        configuration_values=json.dumps(plan.configuration, sort_keys=True) if plan.configuration else None,
        pod_identity_associations=identities or None,
        service_account_role_arn=role.arn if role and not identities else None,
        resolve_conflicts_on_create=if_installed,
        resolve_conflicts_on_update="OVERWRITE",
        tags=dict(tags),
        opts=pulumi.ResourceOptions.merge(opts, pulumi.ResourceOptions(depends_on=list(role.ready) if role else [])),
    )
