"""What teams get beside KServe's charts: the runtimes, the right to use them, and a place on the dashboards."""

from collections.abc import Mapping, Sequence

import pulumi
import pulumi_kubernetes as k8s
from pulumi_kubernetes.apiextensions import CustomResource

from eks_gpu.core.versions import KSERVE, PROMETHEUS_STACK
from eks_gpu.plan.kserve import GROUP, SERVICE_LABEL, TRITON_LABELS
from eks_gpu.plan.platform import PlatformPlan
from eks_gpu.plan.teams.guards import MOST_SAMPLES
from eks_gpu.resources.cluster.handle import ClusterHandle
from eks_gpu.resources.component import Component
from eks_gpu.resources.rbac import RBAC, READ, WRITE, team_subject

_NAME = "eks-gpu-kserve"


class KServe(Component):
    """Teams' namespaces must wait for `ready`. A destroy then empties them while KServe still runs."""

    ready: pulumi.Resource

    def __init__(
        self,
        name: str,
        plan: PlatformPlan,
        *,
        cluster: ClusterHandle,
        releases: Mapping[str, pulumi.Resource],
        opts: pulumi.ResourceOptions,
    ) -> None:
        """`releases` are by chart."""
        super().__init__(name, cluster.for_pods(opts))
        controller, teams = releases[KSERVE.name], sorted(plan.teams)
        parts: list[pulumi.Resource] = [
            CustomResource(
                f"{name}-{key}",
                api_version=f"{GROUP}/v1alpha1",
                kind="ClusterServingRuntime",
                metadata={"name": key},
                spec=runtime.spec(),
                opts=self.child([controller]),
            )
            for key, runtime in plan.runtimes.items()
        ]
        monitoring = [releases[PROMETHEUS_STACK.name]] if PROMETHEUS_STACK.name in releases else []
        parts.append(self._monitor(name, cluster.monitor_labels, [controller, *monitoring]))
        if teams:
            parts += [self._show_runtimes(name, teams, controller), *self._keep_while_in_use(name, teams, controller)]
        # Made last, and so the first to be deleted.
        self.ready = k8s.rbac.v1.ClusterRole(
            name,
            metadata={"name": _NAME, "labels": {f"{RBAC}/aggregate-to-admin": "true"}},
            rules=[
                {
                    "api_groups": [GROUP],
                    "resources": ["inferenceservices", "servingruntimes"],
                    "verbs": WRITE,
                }
            ],
            opts=self.child(parts),
        )
        self.publish()

    def _monitor(self, name: str, labels: Mapping[str, str], after: Sequence[pulumi.Resource]) -> pulumi.Resource:
        """KServe gives a Service and its Deployment one name, as the dashboards expect."""
        return CustomResource(
            name,
            api_version="monitoring.coreos.com/v1",
            kind="ServiceMonitor",
            metadata={"name": _NAME, "namespace": KSERVE.namespace, "labels": {**TRITON_LABELS, **labels}},
            spec={
                "jobLabel": "app.kubernetes.io/name",
                "namespaceSelector": {"any": True},
                "selector": {
                    "matchLabels": TRITON_LABELS,
                    "matchExpressions": [{"key": SERVICE_LABEL, "operator": "Exists"}],
                },
                "sampleLimit": MOST_SAMPLES,
                "endpoints": [{"port": "metrics", "path": "/metrics", "interval": "10s"}],
            },
            opts=self.child(after),
        )

    def _show_runtimes(self, name: str, teams: Sequence[str], controller: pulumi.Resource) -> pulumi.Resource:
        role_name = f"{_NAME}-runtimes"
        role = k8s.rbac.v1.ClusterRole(
            f"{name}.runtimes",
            metadata={"name": role_name},
            rules=[{"api_groups": [GROUP], "resources": ["clusterservingruntimes"], "verbs": READ}],
            opts=self.child([controller]),
        )
        return k8s.rbac.v1.ClusterRoleBinding(
            f"{name}.runtimes",
            metadata={"name": role_name},
            role_ref={"api_group": RBAC, "kind": "ClusterRole", "name": role_name},
            subjects=[team_subject(team) for team in teams],
            opts=self.child([role]),
        )

    def _keep_while_in_use(self, name: str, teams: Sequence[str], controller: pulumi.Resource) -> list[pulumi.Resource]:
        """Refuses the first step of KServe's removal. Its CRDs go after its controller, and would wait for ever."""
        policy_name = f"{_NAME}-in-use"
        first_step: k8s.admissionregistration.v1.NamedRuleWithOperationsArgsDict = {
            "api_groups": [RBAC],
            "api_versions": ["*"],
            "operations": ["DELETE"],
            "resources": ["clusterroles"],
            "resource_names": [_NAME],
        }
        message = (
            "A team still has an InferenceService, which would hang without KServe. Delete those that"
            " `kubectl get inferenceservices -A` lists, or set `install.kserve` again."
        )
        policy = k8s.admissionregistration.v1.ValidatingAdmissionPolicy(
            f"{name}.in-use",
            metadata={"name": policy_name},
            spec={
                "failure_policy": "Ignore",  # without its CRD there is nothing to wait for
                "param_kind": {"api_version": f"{GROUP}/v1beta1", "kind": "InferenceService"},
                "match_constraints": {"resource_rules": [first_step]},
                "validations": [{"expression": "false", "message": message}],  # judged once for each that is found
            },
            opts=self.child([controller]),
        )
        return [
            k8s.admissionregistration.v1.ValidatingAdmissionPolicyBinding(
                f"{name}.in-use.{team}",
                metadata={"name": f"{policy_name}-{team}"},
                spec={
                    "policy_name": policy_name,
                    "validation_actions": ["Deny"],
                    "param_ref": {"namespace": team, "selector": {}, "parameter_not_found_action": "Allow"},
                },
                opts=self.child([policy]),
            )
            for team in teams
        ]
