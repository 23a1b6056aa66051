"""A cluster that the user already has. It is only read, so no update or destroy can touch it."""

from collections.abc import Mapping

import pulumi
import pulumi_kubernetes as k8s

from eks_gpu.core.names import GUEST_STORAGE_CLASS
from eks_gpu.core.versions import GPU_OPERATOR, PROMETHEUS_STACK
from eks_gpu.plan.account import FoundCluster
from eks_gpu.plan.platform import PlatformPlan
from eks_gpu.resources.cluster.cluster import Cluster
from eks_gpu.resources.cluster.handle import ClusterHandle
from eks_gpu.resources.cluster.kubeconfig import kubeconfig
from eks_gpu.resources.cluster.provider import cluster_provider
from eks_gpu.resources.cluster.storage_class import ebs_storage_class
from eks_gpu.resources.component import Component

_MADE_ELSEWHERE = {"kube-system", GPU_OPERATOR.namespace, PROMETHEUS_STACK.namespace}


class ExistingCluster(Cluster):
    """Offers what `Cluster` does. It has `storage_class` only where the stack installs monitoring."""

    def __init__(
        self,
        name: str,
        plan: PlatformPlan,
        found: FoundCluster,
        *,
        subnets: Mapping[str, pulumi.Input[str]],
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        Component.__init__(self, name, opts)
        spec, cluster, known = plan.spec, plan.cluster.name, pulumi.Output.from_input
        self._prefix, self._plan, self._region, self._tags = name, plan.cluster, spec.region, plan.tags
        self.name, self.arn, self.version = known(cluster), known(found.arn), known(found.version)
        self.endpoint, self.identifier = known(found.endpoint), known(f"{found.arn} {found.endpoint}")
        self.security_group_id = known(found.security_group_id)
        self.oidc_issuer, self.oidc_provider_arn = known(found.oidc_issuer), known(found.oidc_provider_arn or "")
        self.kubeconfig = known(
            kubeconfig(name=cluster, endpoint=found.endpoint, certificate_authority=found.authority, region=spec.region)
        )
        self._access_entries()
        self.provider = cluster_provider(
            name, kubeconfig=self.kubeconfig, cluster_name=self.name, identifier=self.identifier, opts=self.child()
        )
        self.ready_for_nodes, self.ready_for_pods = [], []
        # Helm would leave behind a namespace that it had made.
        for home in sorted({one.addon.chart.namespace for one in plan.addons.values()} - _MADE_ELSEWHERE):
            metadata: k8s.meta.v1.ObjectMetaArgsDict = {
                "name": home,
                "labels": {"pod-security.kubernetes.io/enforce": "baseline"},
            }
            namespace = k8s.core.v1.Namespace(
                f"{name}-{home}", metadata=metadata, opts=self.child(provider=self.provider)
            )
            self.ready_for_pods.append(namespace)
        if PROMETHEUS_STACK.name in plan.addons:
            self.storage_class = ebs_storage_class(
                name,
                GUEST_STORAGE_CLASS,
                is_default=False,
                kms_key=spec.kms_key,
                opts=self.child(provider=self.provider),
            )
        self.handle = ClusterHandle(
            name=cluster,
            version=found.version,
            region=spec.region,
            vpc_id=found.vpc_id,
            subnets=subnets,
            security_group_id=self.security_group_id,
            oidc_provider_arn=self.oidc_provider_arn,
            oidc_issuer=self.oidc_issuer,
            endpoint=found.endpoint,
            certificate_authority=found.authority,
            service_cidr=found.service_cidr,
            kms_key=spec.kms_key,
            provider=self.provider,
            tags=plan.tags,
            permissions_boundary=spec.permissions_boundary,
            ready_for_pods=self.ready_for_pods,
        )
        self.publish("name", "arn", "version", "endpoint", "security_group_id", "oidc_issuer", "oidc_provider_arn")
