"""One stack's whole platform: the components, wired together."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import pulumi
import pulumi_kubernetes as k8s

from eks_gpu.core.findings import Report
from eks_gpu.core.names import GUEST_STORAGE_CLASS, STORAGE_CLASS
from eks_gpu.core.versions import (
    AUTOSCALER,
    EFA_PLUGIN,
    GPU_OPERATOR,
    KARPENTER,
    KARPENTER_CRDS,
    KUEUE,
    PROMETHEUS_STACK,
    TRAINER,
)
from eks_gpu.plan.account import Account
from eks_gpu.plan.addons.addon import AddonPlan
from eks_gpu.plan.cluster.control_plane import own_name, system_type
from eks_gpu.plan.cluster.network_policy import relies_on_policies
from eks_gpu.plan.kserve import SYSTEM_NODES_GUARD
from eks_gpu.plan.plain_secrets import check_plain_secrets
from eks_gpu.plan.platform import plan_platform
from eks_gpu.plan.storage.claims import with_room_for_claims
from eks_gpu.program.kserve_outputs import runtime_outputs
from eks_gpu.program.outputs import OUTPUTS_VERSION, PlatformOutputs, cpu_pool_outputs, pool_outputs, team_outputs
from eks_gpu.program.storage_outputs import storage_outputs
from eks_gpu.program.training_outputs import training_outputs
from eks_gpu.resources.account import look_up_account
from eks_gpu.resources.addons.autoscaler import Autoscaler
from eks_gpu.resources.addons.efa_plugin import EfaPlugin
from eks_gpu.resources.addons.gpu_operator import GpuOperator
from eks_gpu.resources.addons.helm_release import HelmAddon
from eks_gpu.resources.addons.karpenter import Karpenter
from eks_gpu.resources.addons.karpenter_guard import guard_karpenter
from eks_gpu.resources.addons.secret_values import with_secrets
from eks_gpu.resources.cluster.cluster import Cluster
from eks_gpu.resources.cluster.existing import ExistingCluster
from eks_gpu.resources.cluster.handle import ClusterHandle
from eks_gpu.resources.component import Component, heeded
from eks_gpu.resources.found_cluster import look_up_cluster
from eks_gpu.resources.kserve import KServe
from eks_gpu.resources.monitoring.content import MonitoringContent
from eks_gpu.resources.monitoring.monitoring import Monitoring
from eks_gpu.resources.network import Network
from eks_gpu.resources.pools.cpu_pool import CpuNodePool
from eks_gpu.resources.pools.gpu_pool import GpuNodePool
from eks_gpu.resources.serving.serving import SERVING_ADDONS, Serving
from eks_gpu.resources.serving.triton import Triton
from eks_gpu.resources.storage.records import guard_file_systems
from eks_gpu.resources.storage.storage import Storage
from eks_gpu.resources.teams import Teams
from eks_gpu.resources.training.queues import TrainingQueues
from eks_gpu.resources.training.training import Training
from eks_gpu.spec.platform import PlatformSpec
from eks_gpu.stackfile.secrets import named_secrets

# Karpenter comes before its pools, and the teams come between Kueue and Trainer.
_INSTALLED_APART = (KARPENTER_CRDS, KARPENTER, KUEUE, TRAINER)


class GpuPlatform(Component):
    """Everything that a stack file describes. Paths in the spec are relative to `root`.

    A program may have several. Give each an AWS provider of its spec's region in `opts.providers`. One that is not
    named after its stack adds its own name to the cluster's: `<project>-<stack>-<name>`.
    """

    network: Network
    cluster: Cluster
    pools: dict[str, GpuNodePool]
    cpu_pools: dict[str, CpuNodePool]
    monitoring: Monitoring
    gpu_operator: GpuOperator
    """Neither this nor `monitoring` is there if `install` turns it off."""
    services: dict[str, Triton]
    teams: dict[str, k8s.core.v1.Namespace]
    """Each team's namespace."""
    outputs: PlatformOutputs

    def __init__(
        self,
        name: str,
        spec: PlatformSpec,
        *,
        secrets: Mapping[str, pulumi.Input[str]] | None = None,
        root: Path | None = None,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        super().__init__(name, opts)
        spec = _with_cluster_name(spec, name)
        types = [system_type(spec.cluster, spec.environment), *(pool.instance_type for pool in spec.all_pools)]
        found = look_up_cluster(name, spec.cluster, region=spec.region, parent=self) if spec.cluster.existing else None
        account = look_up_account(
            spec.region,
            parent=self,
            instance_types=types,
            network=spec.network,
            admins=spec.cluster.admins,
            cluster=found,
        )
        # The whole plan first, so that a refusal comes before the first resource.
        report = Report()
        planned = plan_platform(spec, report, root=root or Path.cwd(), account=account)
        written = spec.model_dump(by_alias=True, exclude_defaults=True, exclude={"helm_values"}, warnings=False)
        check_plain_secrets(written, report, named=named_secrets(spec))
        if planned:
            guard_karpenter(f"{name}-karpenter", spec, report)
            self._records = guard_file_systems(name, planned.storage, report.at("storage"), parent=self)
        plan = heeded(planned, report)
        self._addons = {chart: with_secrets(addon, secrets) for chart, addon in plan.addons.items()}
        self._prefix, self._plan, self._secrets = name, plan, secrets or {}
        self._infrastructure(account)
        self._software()
        self.outputs = self._outputs()
        self.cluster_name = self.cluster.name
        self.publish("cluster_name")

    def export(self) -> None:
        """Makes `outputs` the stack's outputs, where `PlatformReference` looks for them."""
        for key, value in self.outputs.items():
            pulumi.export(key, value)

    def _infrastructure(self, account: Account) -> None:
        name, plan, spec = self._prefix, self._plan, self._plan.spec
        shared: dict[str, Any] = {"region": spec.region, "environment": spec.environment, "tags": plan.tags}
        self.network = Network(name, spec.network, opts=self.child(), _plan=plan.network, **shared)
        if account.cluster:
            self.cluster = ExistingCluster(name, plan, account.cluster, subnets=self.network.subnets, opts=self.child())
        else:
            self.cluster = Cluster(
                name,
                spec.cluster,
                subnets=self.network.subnets,
                egress=self.network.egress,
                permissions_boundary=spec.permissions_boundary,
                kms_key=spec.kms_key,
                account=account,
                opts=self.child(),
                _plan=plan.storage.without_drivers(plan.cluster),
                _vpc_id=self.network.vpc_id,
                **shared,
            )
        handle, karpenter = self.cluster.handle, None
        if KARPENTER.name in self._addons:
            karpenter = Karpenter(f"{name}-karpenter", self._addons, handle, self.child())
        self.pools = {
            key: GpuNodePool(
                f"{name}-{key}", pool.spec, cluster=handle, opts=self.child(), _plan=pool, _karpenter=karpenter
            )
            for key, pool in plan.pools.items()
        }
        self.cpu_pools = {
            key: CpuNodePool(f"{name}-{key}", pool, cluster=handle, opts=self.child(), _karpenter=karpenter)
            for key, pool in plan.cpu_pools.items()
        }

    def _software(self) -> None:
        name, plan = self._prefix, self._plan
        cluster = replace(self.cluster.handle, monitor_labels=plan.spec.monitoring.labels)
        serving = Serving(name, cluster, self.child())
        releases = self._charts(cluster, serving)
        monitoring: pulumi.Resource
        if plan.spec.install.monitoring:
            self._prometheus_url, monitoring = self.monitoring.prometheus_url, self.monitoring
        else:
            self._prometheus_url = plan.spec.monitoring.prometheus_url or ""
            monitoring = MonitoringContent(f"{name}-monitoring", plan.needs, cluster.for_pods(self.child()))
        kserve: list[pulumi.Resource] = []
        if plan.spec.install.kserve:
            kserve = [KServe(f"{name}-kserve", plan, cluster=cluster, releases=releases, opts=self.child()).ready]
        kueue = self._addons.get(KUEUE.name)
        queues = [TrainingQueues(name, plan, kueue, cluster, self.child())] if kueue else []
        teams = self._teams(cluster, after=[*kserve, *queues])
        self._storage = self._shared_storage(cluster, teams)
        if trainer := self._addons.get(TRAINER.name):
            held = [*queues, *teams, *filter(None, [self._storage])]
            Training(name, plan, trainer, cluster, self.child([monitoring, *held]))
        self.services = serving.serve(
            plan,
            network=self.network,
            pools=self.pools,
            releases=releases,
            prometheus_url=self._prometheus_url,
            secrets=self._secrets,
            storage=self._storage,
        )

    def _charts(self, cluster: ClusterHandle, serving: Serving) -> dict[str, pulumi.Resource]:
        releases: dict[str, pulumi.Resource] = {}
        for chart, addon in self._addons.items():
            if addon.addon.chart in _INSTALLED_APART:
                continue
            parent = serving if addon.addon.chart in SERVING_ADDONS else self
            after = [releases[earlier.name] for earlier in addon.addon.after if earlier.name in releases]
            opts = cluster.for_pods(parent.child(after))
            releases[chart] = self._install(f"{self._prefix}-{addon.addon.key}", addon, opts)
        return releases

    def _teams(self, cluster: ClusterHandle, *, after: list[pulumi.Resource]) -> list[Teams]:
        """One, or none for a stack with no team."""
        plan = self._plan
        self.teams = {}
        self._team_roles: dict[str, pulumi.Output[str]] = {}
        if not plan.teams:
            return []
        teams = Teams(
            f"{self._prefix}-teams",
            with_room_for_claims(plan.teams, plan.spec.cluster.teams, plan.storage),
            pools=plan.pools,
            cluster=cluster,
            further_guards=[SYSTEM_NODES_GUARD] if plan.spec.install.kserve else [],
            # So that a destroy removes a database, and detaches its volume, while its nodes still run.
            opts=cluster.for_pods(self.child([*self.cpu_pools.values(), *after])),
        )
        self.teams, self._team_roles = teams.namespaces, teams.role_arns
        return [teams]

    def _shared_storage(self, cluster: ClusterHandle, teams: list[Teams]) -> Storage | None:
        if not self._plan.storage.volumes:
            return None
        return Storage(
            self._prefix,
            self._plan.storage,
            cluster=cluster,
            records=self._records,
            deletion_protection=self._plan.cluster.deletion_protection,
            addon_parent=self.cluster,
            teams=teams,
            opts=self.child(),
        )

    def _install(self, name: str, addon: AddonPlan, opts: pulumi.ResourceOptions) -> pulumi.Resource:
        """Returns what others wait for. Only an add-on that is also a public component is named here."""
        chart, cluster, pools = addon.addon.chart, self.cluster.handle, self._plan.spec.gpu_pools
        if chart == PROMETHEUS_STACK:
            opts = pulumi.ResourceOptions.merge(opts, pulumi.ResourceOptions(depends_on=[self.cluster.storage_class]))
            self.monitoring = Monitoring(
                name,
                pools=pools,
                cluster_name=cluster.name,
                cluster=cluster,
                secrets=self._secrets,
                storage_class=GUEST_STORAGE_CLASS if self._plan.spec.cluster.existing else STORAGE_CLASS,
                network_policy=relies_on_policies(self._plan.spec),
                opts=opts,
                _plan=addon,
            )
            return self.monitoring.release
        if chart == GPU_OPERATOR:
            self.gpu_operator = GpuOperator(name, pools, nodes=list(self.pools.values()), opts=opts, _plan=addon)
            return self.gpu_operator.release
        if chart == AUTOSCALER:
            return Autoscaler(name, cluster, opts=opts, _plan=addon).release
        if chart == EFA_PLUGIN:
            return EfaPlugin(name, pools, opts=opts, _plan=addon).release
        return SERVING_ADDONS.get(chart, HelmAddon)(name, addon, cluster, opts)

    def _outputs(self) -> PlatformOutputs:
        plan = self._plan
        cluster, pools = self.cluster, [*self.pools.items(), *self.cpu_pools.items()]
        return {
            "outputsVersion": OUTPUTS_VERSION,
            "region": plan.spec.region,
            "environment": plan.spec.environment.value,
            "clusterName": cluster.name,
            "clusterArn": cluster.arn,
            "clusterEndpoint": cluster.endpoint,
            "kubernetesVersion": cluster.version,
            "oidcProviderArn": cluster.oidc_provider_arn,
            "oidcIssuer": cluster.oidc_issuer,
            "kubeconfig": cluster.kubeconfig,
            "vpcId": self.network.vpc_id,
            "privateSubnetIds": [id_ for _, id_ in sorted(self.network.subnets.items())],
            "clusterSecurityGroupId": cluster.security_group_id,
            "efaSecurityGroupIds": {
                n: p.efa_security_group_id for n, p in pools if p.efa_security_group_id is not None
            },
            "nodeGroups": {name: pool.node_group.node_group_name for name, pool in pools if pool.node_group},
            "pools": {name: pool_outputs(pool, with_teams=bool(plan.teams)) for name, pool in plan.pools.items()},
            "cpuPools": {name: cpu_pool_outputs(pool) for name, pool in plan.cpu_pools.items()},
            "triton": {
                name: {
                    "namespace": service.namespace,
                    "pool": plan.services[name].pool.name,
                    "httpEndpoint": service.http_endpoint or "",
                    "grpcEndpoint": service.grpc_endpoint or "",
                    "openaiEndpoint": service.openai_endpoint or "",
                    "httpsEndpoint": service.https_endpoint or "",
                    "loadBalancerHostname": service.load_balancer_hostname or "",
                }
                for name, service in self.services.items()
            },
            "teams": {name: team_outputs(team, self._team_roles.get(name, "")) for name, team in plan.teams.items()},
            "storage": storage_outputs(plan.storage, self._storage.file_system_ids if self._storage else {}),
            "kserveRuntimes": runtime_outputs(plan.runtimes),
            "training": training_outputs(plan),
            "prometheusUrl": self._prometheus_url,
            "prometheusRoleArn": self.monitoring.prometheus_role_arn if plan.spec.install.monitoring else "",
            "grafanaUrl": plan.spec.monitoring.grafana.url or "",
            "kmsKeyArn": plan.spec.kms_key or "",
        }


def _with_cluster_name(spec: PlatformSpec, name: str) -> PlatformSpec:
    """A platform that is not named after its stack may not be the only one there, so its cluster takes its name too."""
    stack = pulumi.get_stack()
    named = own_name(spec.cluster, project=pulumi.get_project(), stack=stack if name == stack else f"{stack}-{name}")
    return spec.model_copy(update={"cluster": spec.cluster.model_copy(update={"name": named})})
