"""Prometheus, Alertmanager and Grafana, with the GPU rules, alerts and dashboards."""

import json
from collections.abc import Mapping
from typing import Any

import pulumi
import pulumi_kubernetes as k8s

from eks_gpu.core.findings import Report
from eks_gpu.core.names import STORAGE_CLASS
from eks_gpu.core.versions import PROMETHEUS_STACK
from eks_gpu.observability.dashboards import dashboards
from eks_gpu.plan.addons import prometheus_stack
from eks_gpu.plan.addons.addon import AddonPlan, Later, Needs
from eks_gpu.plan.addons.alertmanager import SECRET_NAME, secret_files
from eks_gpu.plan.pools.pool import planned_pools
from eks_gpu.resources.addons.helm_release import filled, install_chart, plan_alone
from eks_gpu.resources.addons.secret_values import with_secrets
from eks_gpu.resources.cluster.handle import ClusterHandle
from eks_gpu.resources.component import Component
from eks_gpu.resources.monitoring.alertmanager_policy import alertmanager_policy
from eks_gpu.resources.monitoring.collection import rules_and_exporters
from eks_gpu.resources.monitoring.credentials import provide_credentials
from eks_gpu.spec.monitoring import ALERTMANAGER_DISK_GIB, MonitoringSpec
from eks_gpu.spec.pool import GpuPoolSpec


class Monitoring(Component):
    """Installs kube-prometheus-stack in a namespace `monitoring` of its own.

    `secrets` holds a value for each config key that `spec.alerts` names. Make this depend on the EBS CSI driver, so
    that its volumes are deleted while the driver still runs. Whatever needs the Prometheus operator's CRDs waits for
    `release`.
    """

    def __init__(
        self,
        name: str,
        spec: MonitoringSpec | None = None,
        *,
        pools: Mapping[str, GpuPoolSpec],
        cluster_name: pulumi.Input[str],
        cluster: ClusterHandle | None = None,
        secrets: Mapping[str, pulumi.Input[str]] | None = None,
        storage_class: pulumi.Input[str] = STORAGE_CLASS,
        helm_values: Mapping[str, Any] | None = None,
        network_policy: bool = False,
        opts: pulumi.ResourceOptions | None = None,
        _plan: AddonPlan | None = None,
    ) -> None:
        plan = _plan or with_secrets(_plan_alone(spec or MonitoringSpec(), pools, helm_values), secrets)
        spec, secrets = plan.needs.monitoring, secrets or {}
        _require_secrets(spec, secrets)
        super().__init__(name, opts)
        self._name_prefix = name
        self._namespace = k8s.core.v1.Namespace(
            f"{name}-namespace",
            # The exporters read the host.
            metadata={
                "name": PROMETHEUS_STACK.namespace,
                "labels": {"pod-security.kubernetes.io/enforce": "privileged"},
            },
            opts=self.child(),
        )
        credentials = provide_credentials(
            name, spec, cluster=cluster or ClusterHandle(), secrets=secrets, opts=self.child([self._namespace])
        )
        self.prometheus_role_arn = credentials.role_arn
        mounted = [
            *credentials.ready,
            self._claim("prometheus", prometheus_stack.PROMETHEUS_CLAIM, storage_class, spec.disk_gib),
            self._claim("alertmanager", prometheus_stack.ALERTMANAGER_CLAIM, storage_class, ALERTMANAGER_DISK_GIB),
            *self._receiver_secret(spec, secrets),
        ]
        known = {Later.CLUSTER_NAME: cluster_name, Later.STORAGE_CLASS: storage_class, **credentials.known}
        values = filled(plan.values(), known)
        self.release = install_chart(f"{name}-release", plan, values, opts=self.child([self._namespace, *mounted]))
        self.prometheus_url = prometheus_stack.PROMETHEUS_URL
        rules_and_exporters(
            name, plan.needs, namespace=PROMETHEUS_STACK.namespace, labels={}, opts=self.child([self.release])
        )
        self._dashboards(has_groups=plan.needs.has_groups)
        if network_policy:
            alertmanager_policy(f"{name}-alertmanager", self.child(depends_on=[self._namespace]))
        self.publish("prometheus_url")

    def _claim(self, server: str, claim: str, storage_class: pulumi.Input[str], size_gib: int) -> pulumi.Resource:
        """A claim that a StatefulSet makes for itself is never grown and never deleted. Ours are both."""
        return k8s.core.v1.PersistentVolumeClaim(
            f"{self._name_prefix}-{server}-volume",
            # It is bound only when the release's pod is scheduled.
            metadata=self._metadata(claim, annotations={"pulumi.com/skipAwait": "true"}),
            spec=k8s.core.v1.PersistentVolumeClaimSpecArgs(
                storage_class_name=storage_class,
                access_modes=["ReadWriteOnce"],
                resources=k8s.core.v1.VolumeResourceRequirementsArgs(requests={"storage": f"{size_gib}Gi"}),
            ),
            opts=self.child(depends_on=[self._namespace]),
        )

    def _receiver_secret(self, spec: MonitoringSpec, secrets: Mapping[str, pulumi.Input[str]]) -> list[pulumi.Resource]:
        files = {file: pulumi.Output.secret(secrets[key]) for file, key in secret_files(spec.alerts).items()}
        if not files:
            return []
        secret = k8s.core.v1.Secret(
            f"{self._name_prefix}-receivers",
            metadata=self._metadata(SECRET_NAME),
            string_data=files,
            opts=self.child(depends_on=[self._namespace]),
        )
        return [secret]

    def _dashboards(self, *, has_groups: bool) -> None:
        for key, dashboard in dashboards(has_groups=has_groups).items():
            k8s.core.v1.ConfigMap(
                f"{self._name_prefix}-dashboard-{key}",
                metadata=self._metadata(
                    f"eks-gpu-dashboard-{key}",
                    labels={"grafana_dashboard": "1"},
                    annotations={prometheus_stack.FOLDER_ANNOTATION: "GPU"},
                ),
                data={f"{key}.json": json.dumps(dashboard, sort_keys=True)},
                opts=self.child(depends_on=[self._namespace]),
            )

    @staticmethod
    def _metadata(name: str, **more: Any) -> k8s.meta.v1.ObjectMetaArgs:
        return k8s.meta.v1.ObjectMetaArgs(name=name, namespace=PROMETHEUS_STACK.namespace, **more)


def _plan_alone(
    spec: MonitoringSpec, pools: Mapping[str, GpuPoolSpec], helm_values: Mapping[str, Any] | None
) -> AddonPlan:
    needs = Needs(pools=[*planned_pools(pools).values()], monitoring=spec)
    return plan_alone(prometheus_stack.ADDON, needs, helm_values)


def _require_secrets(spec: MonitoringSpec, secrets: Mapping[str, object]) -> None:
    report = Report("monitoring")
    for path, key in spec.secret_keys.items():
        if key not in secrets:
            report.at(path).error("missing-secret", f"No value was given for {key}. Add it to `secrets`.")
    report.raise_if_refused()
