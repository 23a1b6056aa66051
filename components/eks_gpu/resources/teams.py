"""Teams' namespaces, with their access, their quotas, their IAM roles and their admission policies."""

from collections.abc import Iterable, Mapping, Sequence

import pulumi
import pulumi_kubernetes as k8s

from eks_gpu.core import names
from eks_gpu.plan.addons import ADDONS
from eks_gpu.plan.teams.admission import VARIABLES, pod_rules
from eks_gpu.plan.teams.guards import GUARDS, Guard
from eks_gpu.plan.teams.quotas import SERVICE_ACCOUNT, SHARED_QUOTA, SlotQuota, TeamPlan
from eks_gpu.resources.cluster.handle import ClusterHandle
from eks_gpu.resources.component import Component
from eks_gpu.resources.iam import irsa_role
from eks_gpu.resources.rbac import RBAC, WRITE, team_subject


class Teams(Component):
    """A namespace per team, open to the Kubernetes group `eks-gpu:team:<namespace>`."""

    namespaces: dict[str, k8s.core.v1.Namespace]
    role_arns: dict[str, pulumi.Output[str]]
    """Of the teams that have `policies`."""

    def __init__(
        self,
        name: str,
        plans: Mapping[str, TeamPlan],
        *,
        pools: Iterable[str],
        cluster: ClusterHandle | None = None,
        further_guards: Sequence[Guard] = (),
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        super().__init__(name, opts)
        self.namespaces, self.role_arns = {}, {}
        for pool in pools:
            k8s.scheduling.v1.PriorityClass(
                f"{name}-{pool}",
                metadata={"name": names.pool_priority_class(pool)},
                value=0,
                description=f"The default priority. Charges a pod to its team's quota on the pool {pool}.",
                opts=self.child(),
            )
        guards = [
            self._guard(f"{name}.{guard.key}", guard, bound)
            for guard in (*GUARDS, *further_guards)
            if (bound := sorted(team.namespace for team in plans.values() if guard.lifted_by not in team.allowed))
        ]
        for team in plans.values():
            prefix = f"{name}-{team.namespace}"
            self.namespaces[team.namespace] = namespace = k8s.core.v1.Namespace(
                prefix,
                # A privileged pod would see every GPU of its node, whatever it asked for.
                metadata={"name": team.namespace, "labels": {"pod-security.kubernetes.io/enforce": "baseline"}},
                opts=self.child(),
            )
            limits = [*self._quotas(prefix, team, namespace), self._admission_policy(prefix, team)]
            self._access(prefix, team, [namespace, *limits, self._shared_quota(prefix, team, namespace), *guards])
            if team.policies:
                self.role_arns[team.namespace] = self._pod_role(prefix, team, namespace, cluster or ClusterHandle())
        self.publish()

    def _pod_role(
        self, prefix: str, team: TeamPlan, namespace: pulumi.Resource, cluster: ClusterHandle
    ) -> pulumi.Output[str]:
        cluster.require("A team with `policies`", "oidc_provider_arn", "oidc_issuer")
        # Any of its service accounts, since charts bring their own and the team could use ours anyway.
        role = irsa_role(
            prefix, cluster, namespace=team.namespace, service_account="*", policy_arns=team.policies, opts=self.child()
        )
        k8s.core.v1.ServiceAccount(
            prefix,
            metadata={"name": SERVICE_ACCOUNT, "namespace": team.namespace, "annotations": role.annotations},
            opts=self.child([namespace, *role.ready]),
        )
        return role.arn

    def _access(self, prefix: str, team: TeamPlan, after: list[pulumi.Resource]) -> None:
        role = k8s.rbac.v1.Role(
            prefix,
            metadata={"name": "eks-gpu-team", "namespace": team.namespace},
            rules=[
                {"api_groups": [group], "resources": list(kinds), "verbs": WRITE}
                for addon in ADDONS
                for group, kinds in addon.team_resources.items()
            ],
            opts=self.child(after),
        )
        for kind, role_name in (("ClusterRole", "admin"), ("Role", "eks-gpu-team")):
            k8s.rbac.v1.RoleBinding(
                f"{prefix}.{role_name}",
                metadata={"name": f"eks-gpu-{kind.lower()}", "namespace": team.namespace},
                role_ref={"api_group": RBAC, "kind": kind, "name": role_name},
                subjects=[team_subject(team.namespace)],
                opts=self.child([role]),
            )

    def _quotas(self, prefix: str, team: TeamPlan, namespace: pulumi.Resource) -> list[pulumi.Resource]:
        def declare(quota: SlotQuota) -> pulumi.Resource:
            spec: k8s.core.v1.ResourceQuotaSpecArgsDict = {
                "hard": {f"requests.{resource}": str(count) for resource, count in quota.slots.items()}
            }
            if quota.classes:
                operator, classes = "NotIn" if quota.inverted else "In", list(quota.classes)
                spec["scope_selector"] = {
                    "match_expressions": [{"scope_name": "PriorityClass", "operator": operator, "values": classes}]
                }
            return k8s.core.v1.ResourceQuota(
                f"{prefix}.{quota.name}",
                metadata={"name": quota.name, "namespace": team.namespace},
                spec=spec,
                opts=self.child([namespace]),
            )

        return [declare(quota) for quota in team.slot_quotas]

    def _shared_quota(self, prefix: str, team: TeamPlan, namespace: pulumi.Resource) -> pulumi.Resource:
        after = [namespace]
        if team.default_requests:
            defaults = k8s.core.v1.LimitRange(
                prefix,
                metadata={"name": "default-requests", "namespace": team.namespace},
                spec={"limits": [{"type": "Container", "default_request": team.default_requests}]},
                opts=self.child([namespace]),
            )
            after.append(defaults)
        return k8s.core.v1.ResourceQuota(
            f"{prefix}.{SHARED_QUOTA}",
            metadata={"name": SHARED_QUOTA, "namespace": team.namespace},
            spec={"hard": {f"requests.{resource}": most for resource, most in team.shared.items()}},
            opts=self.child(after),
        )

    def _guard(self, name: str, guard: Guard, namespaces: Sequence[str]) -> pulumi.Resource:
        rules: list[k8s.admissionregistration.v1.NamedRuleWithOperationsArgsDict] = [
            {
                "api_groups": [version.rpartition("/")[0]],
                "api_versions": ["*"],
                "operations": ["CREATE", "UPDATE"],
                "resources": list(kinds),
            }
            for version, kinds in guard.resources.items()
        ]
        policy = k8s.admissionregistration.v1.ValidatingAdmissionPolicy(
            name,
            metadata={"name": guard.name},
            spec={
                "failure_policy": "Fail",
                "match_constraints": {"resource_rules": rules},
                "match_conditions": [{"name": "new-or-edited", "expression": guard.applies}],
                "variables": [{"name": key, "expression": text} for key, text in guard.variables.items()] or None,
                "validations": [{"expression": text, "message": message} for text, message in guard.validations],
            },
            opts=self.child(),
        )
        teams: k8s.meta.v1.LabelSelectorArgsDict = {
            "match_expressions": [{"key": names.NAMESPACE_LABEL, "operator": "In", "values": list(namespaces)}]
        }
        return k8s.admissionregistration.v1.ValidatingAdmissionPolicyBinding(
            name,
            metadata={"name": guard.name},
            spec={
                "policy_name": guard.name,
                "validation_actions": ["Deny"],
                "match_resources": {"namespace_selector": teams},
            },
            opts=self.child([policy]),
        )

    def _admission_policy(self, prefix: str, team: TeamPlan) -> pulumi.Resource:
        name = f"eks-gpu-team-{team.namespace}"
        pods: k8s.admissionregistration.v1.NamedRuleWithOperationsArgsDict = {
            "api_groups": [""],
            "api_versions": ["v1"],
            "operations": ["CREATE"],
            "resources": ["pods"],
        }
        policy = k8s.admissionregistration.v1.ValidatingAdmissionPolicy(
            prefix,
            metadata={"name": name},
            spec={
                "failure_policy": "Fail",
                "match_constraints": {"resource_rules": [pods]},
                "variables": [{"name": key, "expression": text} for key, text in VARIABLES.items()],
                "validations": [{"expression": text, "message": message} for text, message in pod_rules(team)],
            },
            opts=self.child(),
        )
        return k8s.admissionregistration.v1.ValidatingAdmissionPolicyBinding(
            prefix,
            metadata={"name": name},
            spec={
                "policy_name": name,
                "validation_actions": ["Deny"],
                "match_resources": {"namespace_selector": {"match_labels": {names.NAMESPACE_LABEL: team.namespace}}},
            },
            opts=self.child([policy]),
        )
