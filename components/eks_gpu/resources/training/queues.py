"""Kueue and its cluster-wide objects."""

import pulumi
import pulumi_kubernetes as k8s
from pulumi_kubernetes.apiextensions import CustomResource

from eks_gpu.plan.addons.addon import AddonPlan
from eks_gpu.plan.addons.kueue import AGGREGATED_ROLES
from eks_gpu.plan.platform import PlatformPlan
from eks_gpu.plan.training.queues import KUEUE_API, cluster_queue_spec, flavor_spec
from eks_gpu.resources.addons.helm_release import HelmAddon
from eks_gpu.resources.cluster.handle import ClusterHandle
from eks_gpu.resources.component import Component


class TrainingQueues(Component):
    """Make the teams' namespaces after this. A queue outlasts its jobs, and only a running Kueue lets either go."""

    def __init__(
        self, name: str, plan: PlatformPlan, kueue: AddonPlan, cluster: ClusterHandle, opts: pulumi.ResourceOptions
    ) -> None:
        super().__init__(name, cluster.for_pods(opts))
        release = HelmAddon(f"{name}-{kueue.addon.key}", kueue, cluster, self.child()).release
        for role in AGGREGATED_ROLES:
            self._empty_role(f"{name}-training-{role}", role, release)
        flavors = {
            key: CustomResource(
                f"{name}-training-{key}",
                api_version=KUEUE_API,
                kind="ResourceFlavor",
                metadata={"name": key},
                spec=flavor_spec(pool),
                opts=self.child([release]),
            )
            for key, pool in plan.pools.items()
        }
        for team in (team for team in plan.teams.values() if team.has_queue):
            CustomResource(
                f"{name}-training-{team.namespace}",
                api_version=KUEUE_API,
                kind="ClusterQueue",
                metadata={"name": team.namespace},
                spec=cluster_queue_spec(team),
                opts=self.child([flavors[pool] for pool in team.slots]),
            )
        self.publish()

    def _empty_role(self, name: str, role: str, release: pulumi.CustomResource) -> None:
        """Kubernetes makes an aggregated role again if its parts are deleted with it, and Helm then waits in vain.

        Nothing of ours binds these roles, so they are given no parts.
        """
        # Unknown while the release is new, so no preview patches a role that is yet to come.
        nothing = release.id.apply(lambda _: "nothing")
        k8s.rbac.v1.ClusterRolePatch(
            name,
            metadata={"name": role, "annotations": {"pulumi.com/patchForce": "true"}},
            aggregation_rule={"cluster_role_selectors": [{"match_labels": {"eks-gpu/aggregate": nothing}}]},
            opts=self.child([release], retain_on_delete=True),
        )
