"""All of a platform's Triton services, and the parts that they share."""

import re
from collections.abc import Mapping, Sequence

import pulumi
import pulumi_aws as aws
from pulumi_kubernetes.core import v1 as core

from eks_gpu.core.names import CLUSTER_TAG, digest
from eks_gpu.core.versions import (
    AUTOSCALER,
    GPU_OPERATOR,
    KEDA,
    LEADER_WORKER_SET,
    LOAD_BALANCER_CONTROLLER,
    PROMETHEUS_STACK,
    Chart,
)
from eks_gpu.plan.platform import PlatformPlan
from eks_gpu.resources.addons.helm_release import HelmAddon
from eks_gpu.resources.cluster.handle import ClusterHandle
from eks_gpu.resources.component import Component
from eks_gpu.resources.network import Network
from eks_gpu.resources.pools.gpu_pool import GpuNodePool
from eks_gpu.resources.serving.entrances import Entrances
from eks_gpu.resources.serving.model_store import ModelStore
from eks_gpu.resources.serving.triton import Triton, TritonDependencies
from eks_gpu.resources.storage.storage import Storage

_NAMESPACE_LABELS = {
    "pod-security.kubernetes.io/enforce": "baseline",
    # A rollout then waits until the load balancer, too, finds the new pod healthy.
    "elbv2.k8s.aws/pod-readiness-gate-inject": "enabled",
}


class Keda(HelmAddon):
    pass


class LoadBalancerController(HelmAddon):
    pass


# Deployed stacks have these two under Serving, with these types.
SERVING_ADDONS: dict[Chart, type[HelmAddon]] = {KEDA: Keda, LOAD_BALANCER_CONTROLLER: LoadBalancerController}


class Serving(Component):
    """It exists before its services, since some of the add-ons that they wait for are its children."""

    def __init__(self, name: str, cluster: ClusterHandle, opts: pulumi.ResourceOptions) -> None:
        super().__init__(name, cluster.for_pods(opts, wait=False))
        self._prefix, self._cluster = name, cluster

    def serve(
        self,
        plan: PlatformPlan,
        *,
        network: Network,
        pools: Mapping[str, GpuNodePool],
        releases: Mapping[str, pulumi.Resource],
        prometheus_url: pulumi.Input[str],
        secrets: Mapping[str, pulumi.Input[str]],
        storage: Storage | None = None,
    ) -> dict[str, Triton]:
        """`releases` are by chart."""
        name, cluster = self._prefix, self._cluster
        store = self._store(plan) if any(service.spec.needs_store for service in plan.services.values()) else None
        namespaces: dict[str, Sequence[pulumi.Resource]] = {
            namespace: [
                core.Namespace(
                    f"{name}-{namespace}",
                    metadata={"name": namespace, "labels": _NAMESPACE_LABELS},
                    opts=self.child(cluster.ready_for_pods),
                )
            ]
            for namespace in sorted({service.spec.namespace for service in plan.services.values()} - {"default"})
        }

        def installed(*charts: Chart) -> list[pulumi.Resource]:
            return [releases[chart.name] for chart in charts if chart.name in releases]

        controller = installed(LOAD_BALANCER_CONTROLLER)
        entrances = self._entrances(plan, network, controller)
        services = {
            key: Triton(
                f"{name}-triton-{key}",
                service.spec,
                pool=pools[service.pool.name],
                cluster=cluster,
                service_name=key,
                store=store,
                secrets=secrets,
                prometheus_url=prometheus_url,
                after=TritonDependencies(
                    namespace=namespaces.get(service.spec.namespace, cluster.ready_for_pods),
                    gpus=installed(GPU_OPERATOR, AUTOSCALER),
                    monitoring=installed(PROMETHEUS_STACK),
                    keda=installed(KEDA),
                    leader_worker_set=installed(LEADER_WORKER_SET),
                    load_balancer_controller=[*controller, *(entrances.ready if entrances and service.https else ())],
                ),
                opts=self.child(),
                _network=plan.network,
                _plan=service,
                _claims=storage.claims(service.spec, namespaces.get(service.spec.namespace, ())) if storage else None,
                _entrance=entrances.of(service.spec) if entrances else None,
            )
            for key, service in plan.services.items()
        }
        self.publish()
        return services

    def _entrances(self, plan: PlatformPlan, network: Network, controller: list[pulumi.Resource]) -> Entrances | None:
        if not any(service.https for service in plan.services.values()):
            return None
        role = next((addon.role for addon in controller if isinstance(addon, HelmAddon)), None)
        name = f"{self._prefix}-https"
        return Entrances(name, plan, cluster=self._cluster, network=network, controller_role=role, opts=self.child())

    def _store(self, plan: PlatformPlan) -> ModelStore:
        cluster = self._cluster
        account_id = aws.get_caller_identity_output(opts=pulumi.InvokeOptions(parent=self)).account_id
        return ModelStore(
            f"{self._prefix}-models",
            region=cluster.region,
            bucket_name=account_id.apply(lambda account: _bucket_name(plan.tags[CLUSTER_TAG], account, cluster.region)),
            deletion_protection=plan.cluster.deletion_protection,
            kms_key=cluster.kms_key,
            tags=cluster.tags,
            opts=self.child(),
        )


def _bucket_name(cluster_name: str, account_id: str, region: str) -> str:
    """Bucket names are shared by all accounts and regions."""
    stem = re.sub(r"[^a-z0-9]+", "-", cluster_name.lower())[:34].strip("-")
    return f"{stem}-models-{account_id}-{digest([cluster_name, region])}"
