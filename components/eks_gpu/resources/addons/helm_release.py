"""Installing an add-on's Helm chart."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import pulumi
from pulumi_kubernetes.helm import v3 as helm

from eks_gpu.core.findings import Report
from eks_gpu.core.names import digest
from eks_gpu.plan.addons.addon import Addon, AddonPlan, Later, Needs, plan_addon
from eks_gpu.plan.merging import merge_values
from eks_gpu.resources.cluster.handle import ClusterHandle
from eks_gpu.resources.component import Component, heeded
from eks_gpu.resources.iam import Role, irsa_role

DIGEST_KEY = "eksGpuValuesDigest"  # no chart reads it


class HelmAddon(Component):
    """A release, and its role if it has one. A subclass only gives it another Pulumi type, or a public constructor."""

    release: helm.Release
    role: Role | None = None

    def __init__(
        self, name: str, plan: AddonPlan, cluster: ClusterHandle, opts: pulumi.ResourceOptions | None = None
    ) -> None:
        super().__init__(name, cluster.for_pods(opts))
        known: dict[Later, object] = {Later.CLUSTER_NAME: cluster.name, Later.VPC_ID: cluster.vpc_id}
        after: Sequence[pulumi.Resource] = ()
        if wanted := plan.addon.role:
            role = self.role = irsa_role(
                name,
                cluster,
                namespace=plan.addon.chart.namespace,
                service_account=wanted.service_account,
                statements=wanted.statements(plan.needs),
                opts=self.child(),
            )
            known[Later.ROLE_ANNOTATIONS], after = role.annotations, role.ready
        self.release = install_chart(name, plan, filled(plan.values(), known), opts=self.child(after))
        self.publish()


def plan_alone(addon: Addon, needs: Needs, helm_values: Mapping[str, Any] | None) -> AddonPlan:
    """For a component that is used by itself."""
    report = Report("helmValues")
    return heeded(plan_addon(addon, needs, helm_values, report), report)


def install_chart(
    name: str, plan: AddonPlan, values: Mapping[str, Any], *, opts: pulumi.ResourceOptions
) -> helm.Release:
    """`values` are ours. The user's go on top."""
    chart, merged = plan.source, plan.merged(values)
    is_oci = chart.repository.startswith("oci://")
    # A refresh copies Helm's own record into the outputs, and the provider hides only what the last inputs hid. After
    # a rollback, that record can hold a secret which the user's values no longer have.
    hidden = ["values"] if plan.overrides else None
    own = pulumi.ResourceOptions(delete_before_replace=True, additional_secret_outputs=hidden)
    stamp = {DIGEST_KEY: values_digest(merged)}
    return helm.Release(
        name,
        # A fixed name, because Service names derive from it.
        name=chart.name,
        chart=f"{chart.repository}/{chart.name}" if is_oci else chart.name,
        version=chart.version,
        repository_opts=None if is_oci else {"repo": chart.repository},
        namespace=chart.namespace,
        create_namespace=True,
        # After a rollback and a refresh, the provider misses keys that were only added, and would never try again.
        values=merge_values(merged, {"global": stamp} if plan.addon.refuses_unknown_values else stamp),
        # Otherwise a failed install stays behind and blocks the next attempt.
        atomic=True,
        max_history=10,
        timeout=plan.addon.timeout_minutes * 60,
        disable_openapi_validation=plan.addon.upgrades_crds_in_a_hook or None,
        opts=pulumi.ResourceOptions.merge(opts, own),
    )


def filled(values: Any, known: Mapping[Later, object]) -> Any:
    if isinstance(values, dict):
        return {key: filled(value, known) for key, value in values.items()}
    if isinstance(values, list):
        return [filled(value, known) for value in values]
    return known[values] if isinstance(values, Later) else values


def values_digest(values: Mapping[str, Any]) -> str:
    """Outputs are left out, and so no secret can be guessed from it."""
    return digest(json.dumps(values, sort_keys=True, default=lambda output: None))
