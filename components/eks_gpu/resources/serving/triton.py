"""One Triton service."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import pulumi
from pulumi_kubernetes.apiextensions import CustomResource
from pulumi_kubernetes.apps import v1 as apps
from pulumi_kubernetes.core import v1 as core
from pulumi_kubernetes.networking import v1 as networking
from pulumi_kubernetes.policy import v1 as policy

from eks_gpu.core.findings import Report
from eks_gpu.plan.network import NetworkPlan
from eks_gpu.plan.pools.pool import planned_pools
from eks_gpu.plan.serving import ServicePlan, plan_services
from eks_gpu.plan.serving.balancers import check_certificate_regions
from eks_gpu.plan.serving.callers import check_callers
from eks_gpu.plan.storage.mounts import check_mounts
from eks_gpu.resources.cluster.handle import ClusterHandle
from eks_gpu.resources.component import Component, heeded
from eks_gpu.resources.iam import irsa_role
from eks_gpu.resources.pools.gpu_pool import GpuNodePool
from eks_gpu.resources.serving.access import group_policy, network_policy, secret_value
from eks_gpu.resources.serving.group import ALL_GROUPS_READY, leader_worker_set
from eks_gpu.resources.serving.https import Entrance, balancer_hostname, certificate, dns_record, ingresses
from eks_gpu.resources.serving.model_access import ModelSource, provide_models
from eks_gpu.resources.serving.model_store import ModelStore
from eks_gpu.resources.serving.pod import every_pod, pod_template, selector
from eks_gpu.resources.serving.scaling import scaled_object, service_monitor
from eks_gpu.resources.serving.traffic import cluster_services, internal_load_balancer
from eks_gpu.resources.storage.claim import Claim
from eks_gpu.spec.pool import GpuPoolSpec
from eks_gpu.spec.triton import Exposure, TritonSpec

# The provider's own wait wants every replica ready, so one pod that finds no room would hold up any later `up`. This
# waits for a rollout alone. The provider first waits for the controller to have seen the change, and the comparison
# covers a rollback, which starts with the last rollout's reason still in place.
_ROLLED_OUT = (
    "jsonpath={$[?@.updatedReplicas==@.replicas].conditions[?@.type=='Progressing'].reason}=NewReplicaSetAvailable"
)


@dataclass(frozen=True)
class TritonDependencies:
    """What each part of a service is created after, and deleted before. `depends_on` would hold up all parts."""

    namespace: Sequence[pulumi.Resource] = ()
    gpus: Sequence[pulumi.Resource] = ()
    monitoring: Sequence[pulumi.Resource] = ()
    keda: Sequence[pulumi.Resource] = ()
    load_balancer_controller: Sequence[pulumi.Resource] = ()
    leader_worker_set: Sequence[pulumi.Resource] = ()


class Triton(Component):
    """Serves a model repository from a GPU pool, in a namespace that exists. The cluster is given as a handle, or by
    `region`, `oidc_provider_arn` and `oidc_issuer`.

    `pool` is the nodes, or for those that are made elsewhere their description, and `neighbours` the other services
    on them. A folder of models is read from `root` and needs a `store`. With `prometheus_url` the service gets a
    ServiceMonitor; a range of replicas needs that and KEDA, and `expose` the AWS Load Balancer Controller. With
    `nodes` it needs LeaderWorkerSet and a CNI that enforces NetworkPolicies, and `deployment` is the set.

    The nodes need the label `eks-gpu/pool=<pool>`. When a `GpuNodePool`'s group is replaced, the pods move before the
    old nodes are drained; with a `GpuPoolSpec` they only prefer the new nodes. `optimize` needs a `store` too, and
    `secrets` holds a value for each config key that `secret_env` and `api_key` name.

    For `expose`, label the namespace `elbv2.k8s.aws/pod-readiness-gate-inject=enabled`, and pass `subnet_ids` (public
    ones for `public`) unless the subnets are tagged. HTTPS needs the IngressClass `alb`, and `jwt` version 2.15 or
    later of the controller. `allow_from` needs a CNI that enforces NetworkPolicies, and admits Prometheus from the
    namespace in `prometheus_url`, or else from `monitoring`.
    """

    def __init__(
        self,
        name: str,
        spec: TritonSpec,
        *,
        pool: GpuNodePool | GpuPoolSpec,
        cluster: ClusterHandle | None = None,
        region: str | None = None,
        oidc_provider_arn: pulumi.Input[str] | None = None,
        oidc_issuer: pulumi.Input[str] | None = None,
        service_name: str | None = None,
        neighbours: Mapping[str, TritonSpec] | None = None,
        store: ModelStore | None = None,
        root: Path = Path(),
        secrets: Mapping[str, pulumi.Input[str]] | None = None,
        prometheus_url: pulumi.Input[str] | None = None,
        subnet_ids: pulumi.Input[Sequence[pulumi.Input[str]]] | None = None,
        after: TritonDependencies | None = None,
        tags: Mapping[str, str] | None = None,
        permissions_boundary: str | None = None,
        opts: pulumi.ResourceOptions | None = None,
        _network: NetworkPlan | None = None,
        _plan: ServicePlan | None = None,
        _claims: Mapping[str, Claim] | None = None,
        _entrance: Entrance | None = None,
    ) -> None:
        cluster = (cluster or ClusterHandle()).given(
            region=region,
            oidc_provider_arn=oidc_provider_arn,
            oidc_issuer=oidc_issuer,
            tags=tags,
            permissions_boundary=permissions_boundary,
        )
        cluster.require("Triton", "region", "oidc_provider_arn", "oidc_issuer")
        service, secrets = service_name or name, secrets or {}
        report = Report().at("triton", service)
        _check_inputs(service, spec, store, secrets, prometheus_url, report)
        check_certificate_regions({service: spec}, Report("triton", report.findings), region=cluster.region)
        pool_spec, nodes = (pool.spec, [pool]) if isinstance(pool, GpuNodePool) else (pool, [])
        on_pool = {**(neighbours or {}), service: spec}
        plan = heeded(_plan or _plan_alone(on_pool, service, pool_spec, root, report), report)
        if isinstance(pool, GpuNodePool) and pool.spec.uses_karpenter:  # its generation depends on the cluster too
            plan = replace(plan, pool=pool._planned)
        super().__init__(name, cluster.for_pods(opts, wait=False))
        after = after or TritonDependencies(namespace=cluster.ready_for_pods)
        self._knows_its_nodes, self._claims = bool(nodes), _claims

        role = irsa_role(
            name, cluster, namespace=spec.namespace, service_account=service, statements=(), opts=self.child()
        )
        models = provide_models(
            name, plan, role=role, store=store, region=cluster.region, kms_key=cluster.kms_key, opts=self.child()
        )
        account = core.ServiceAccount(
            name,
            metadata={
                "name": service,
                "namespace": spec.namespace,
                "labels": selector(plan),
                # IRSA, because the AWS SDK inside Triton predates Pod Identity.
                "annotations": role.annotations,
            },
            opts=self.child([*after.namespace, *role.ready]),
        )
        secret_name = self._secret(name, plan, secrets, after) if plan.launch.secret_env else None
        needed = [account, *models.ready, *nodes, *after.gpus]
        if spec.allow_from is not None or plan.group:
            options = self.child(after.namespace)
            callers = network_policy(name, plan, network=_network, prometheus_url=prometheus_url, opts=options)
            needed.append(callers)
            if plan.group:  # by itself, its policy would shut the callers out too
                needed += [group_policy(name, plan, plan.group, self.child([callers])), *after.leader_worker_set]
        main_service = cluster_services(name, plan, self.child(after.namespace))
        subnets = (cluster.subnet_ids or None) if subnet_ids is None else subnet_ids
        entrance = _entrance or Entrance(subnet_ids=subnet_ids if spec.https and spec.https.public else subnets)
        publish = partial(self._publish_https, name, plan, cluster, entrance)
        routable = [main_service, *after.load_balancer_controller]
        # Whichever checks the callers comes first, so that a change between token and key leaves no gap.
        if spec.https and spec.https.jwt:
            routes = publish(routable)
            self.deployment = self._workload(name, plan, models, secret_name, [*needed, *routes])
        else:
            self.deployment = self._workload(name, plan, models, secret_name, needed)
            routes = publish([*routable, self.deployment])
        self._disruption_budget(name, plan, after)
        if prometheus_url is not None:
            service_monitor(name, plan, cluster.monitor_labels, self.child([*after.namespace, *after.monitoring]))
            if plan.scaling:
                # Not after the Deployment: a lower maximum must reach a rollout that waits for room.
                options = self.child([*needed, *after.keda])
                scaled_object(name, plan, plan.scaling, prometheus_url, options)

        self.namespace = spec.namespace
        self.http_endpoint = plan.http_endpoint
        self.grpc_endpoint = plan.grpc_endpoint
        self.openai_endpoint = plan.openai_endpoint
        self.model_repository = models.url
        self.role_arn = role.arn
        self.role_name = role.name
        self.https_endpoint = plan.https.endpoint if plan.https else None
        self.load_balancer_hostname: pulumi.Output[str] | None = None
        if spec.https:
            self.load_balancer_hostname = balancer_hostname(routes)
            dns_record(name, spec.https, self.load_balancer_hostname, self.child())
        elif spec.expose is Exposure.VPC:
            options = self.child([*after.namespace, *after.load_balancer_controller])
            self.load_balancer_hostname = internal_load_balancer(name, plan, subnets, options)
        self.publish("http_endpoint", "grpc_endpoint", "openai_endpoint", "load_balancer_hostname", "role_arn")

    def _publish_https(
        self, name: str, plan: ServicePlan, cluster: ClusterHandle, entrance: Entrance, after: Sequence[pulumi.Resource]
    ) -> list[networking.Ingress]:
        if (https := plan.https) is None:
            return []
        arn, issued = certificate(name, https.spec, cluster, self.child())
        return ingresses(name, plan, https, entrance=entrance, certificate_arn=arn, opts=self.child([*after, *issued]))

    def _secret(
        self, name: str, plan: ServicePlan, secrets: Mapping[str, pulumi.Input[str]], after: TritonDependencies
    ) -> pulumi.Output[str]:
        # A changed value gets a new, random name, which rolls the pods. A hash in the pod template would do the same,
        # but would let anyone who reads pods test guesses.
        secret = core.Secret(
            re.sub(r"[^a-z0-9]", "-", name.lower()).strip("-"),
            metadata={"namespace": plan.spec.namespace, "labels": selector(plan)},
            immutable=True,
            string_data={
                variable: secret_value(plan, variable, secrets[key])
                for variable, key in sorted(plan.launch.secret_env.items())
            },
            opts=self.child(after.namespace, replace_on_changes=["stringData"]),
        )
        return secret.metadata.apply(lambda metadata: metadata.name or "")

    def _workload(
        self,
        name: str,
        plan: ServicePlan,
        models: ModelSource,
        secret_name: pulumi.Output[str] | None,
        depends_on: Sequence[pulumi.Resource],
    ) -> apps.Deployment | CustomResource:
        annotations = {
            "pulumi.com/waitFor": ALL_GROUPS_READY if plan.group else _ROLLED_OUT,
            "pulumi.com/timeoutSeconds": str(plan.update_seconds),
            # Takes fields back from an autoscaler that has gone, and from `kubectl scale` or `rollout undo`.
            "pulumi.com/patchForce": "true",
        }
        if not plan.can_start:
            annotations["pulumi.com/skipAwait"] = "true"
        # Leaving the count out is not enough: when a fixed service starts to scale, that would drop it to one pod.
        opts = self.child(depends_on, ignore_changes=["spec.replicas"] if plan.scaling else None)
        template = partial(
            pod_template,
            plan,
            models=models,
            secret_name=secret_name,
            knows_its_nodes=self._knows_its_nodes,
            claims=self._claims,
        )
        if plan.group:
            leader, worker = template(), template(is_worker=True)
            return leader_worker_set(
                name, plan, plan.group, leader=leader, worker=worker, annotations=annotations, opts=opts
            )
        spec: apps.DeploymentSpecArgsDict = {
            "selector": {"match_labels": selector(plan)},
            "template": template(),
            "strategy": {
                "type": "RollingUpdate",
                "rolling_update": {
                    "max_surge": plan.rollout.max_surge,
                    "max_unavailable": plan.rollout.max_unavailable,
                },
            },
            "progress_deadline_seconds": plan.startup_seconds,
        }
        if plan.spec.replicas.max == 1 and not plan.rollout.max_surge:
            # Going back to a ReplicaSet that is still there would look finished as soon as the only pod had stopped.
            spec["revision_history_limit"] = 0
        if plan.scaling is None:
            spec["replicas"] = plan.spec.replicas.max
        return apps.Deployment(
            name,
            metadata={
                "name": plan.name,
                "namespace": plan.spec.namespace,
                "labels": selector(plan),
                "annotations": annotations,
            },
            spec=spec,
            opts=opts,
        )

    def _disruption_budget(self, name: str, plan: ServicePlan, after: TritonDependencies) -> None:
        policy.PodDisruptionBudget(
            name,
            metadata={"name": plan.name, "namespace": plan.spec.namespace, "labels": selector(plan)},
            spec={
                "selector": every_pod(plan),
                # Rounded up, so one pod may always go; and a pod that is broken anyway never holds a drain. Any pod
                # takes its group with it, so there the next must wait until that group is ready again.
                "max_unavailable": 1 if plan.group else "33%",
                "unhealthy_pod_eviction_policy": "AlwaysAllow",
            },
            opts=self.child(after.namespace),
        )


def _plan_alone(
    services: Mapping[str, TritonSpec], name: str, pool: GpuPoolSpec, root: Path, report: Report
) -> ServicePlan | None:
    """`report` is at the service. A neighbour's error stops it too, but a neighbour shows its own warnings."""
    pool_name, whole = services[name].pool, Report("triton", report.findings)
    on_pool = {key: other for key, other in services.items() if other.pool == pool_name}
    plans = plan_services(on_pool, planned_pools({pool_name: pool}), whole, root=root)
    check_callers({name: services[name]}, whole)
    whole.raise_if_refused()
    return plans.get(name)


def _check_inputs(
    service: str,
    spec: TritonSpec,
    store: ModelStore | None,
    secrets: Mapping[str, object],
    prometheus_url: object,
    report: Report,
) -> None:
    """What a stack file cannot get wrong, but a program can."""
    if not re.fullmatch(r"[a-z]([a-z0-9-]{0,52}[a-z0-9])?", service):
        report.error("bad-name", "Pass a `service_name` of at most 54 lower-case letters, digits and hyphens.")
    check_mounts(spec.volumes, spec.volumes.values(), report.at("volumes"))
    if spec.optimize and store is None:
        report.at("optimize").error("no-store", "Engines are cached in a bucket. Pass `store=ModelStore(...)`.")
    elif spec.uploads_models and store is None:
        report.at("models").error(
            "no-store", "A folder has to be uploaded. Pass `store=ModelStore(...)`, or use s3://."
        )
    if spec.replicas.scales and prometheus_url is None:
        report.at("replicas").error(
            "no-prometheus", "Scaling reads Prometheus. Pass `prometheus_url`, or fix the count."
        )
    for path, key in spec.secret_keys.items():
        if key not in secrets:
            report.at(path).error(
                "missing-secret", f"`secrets` has no {key}. Pass config.require_secret({key!r}) in it."
            )
