"""Kubeflow Trainer, its runtimes, and each team's way to them."""

from collections.abc import Sequence

import pulumi
import pulumi_kubernetes as k8s
from pulumi_kubernetes.apiextensions import CustomResource

from eks_gpu.core.versions import KUEUE, TRAINER
from eks_gpu.plan.addons.addon import AddonPlan
from eks_gpu.plan.addons.kueue import DEPLOYMENT
from eks_gpu.plan.platform import PlatformPlan
from eks_gpu.plan.teams.quotas import queued_priority_class
from eks_gpu.plan.training.admission import training_policies
from eks_gpu.plan.training.queues import KUEUE_API, LOCAL_QUEUE
from eks_gpu.plan.training.runtimes import TRAINER_API
from eks_gpu.resources.addons.helm_release import HelmAddon
from eks_gpu.resources.cluster.handle import ClusterHandle
from eks_gpu.resources.component import Component
from eks_gpu.resources.rbac import RBAC, READ, WRITE, team_subject
from eks_gpu.resources.training.monitoring import monitor_kueue
from eks_gpu.resources.training.policies import enforce


class Training(Component):
    """Make this after the queues, the teams and their storage. It then goes first, with the jobs that hold them."""

    def __init__(
        self, name: str, plan: PlatformPlan, trainer: AddonPlan, cluster: ClusterHandle, opts: pulumi.ResourceOptions
    ) -> None:
        super().__init__(name, cluster.for_pods(opts))
        prefix, runtimes = f"{name}-training", plan.training_runtimes
        teams = [team for team in plan.teams.values() if team.has_queue]
        guarded = self.child(protect=plan.cluster.deletion_protection or None)
        release = HelmAddon(f"{name}-{trainer.addon.key}", trainer, cluster, guarded).release
        restart = self._restart_kueue(prefix, release)
        classes = {
            pool: k8s.scheduling.v1.PriorityClass(
                f"{prefix}-{pool}",
                metadata={"name": queued_priority_class(pool)},
                value=0,
                description=f"The default priority. Marks a queued job's pod on the pool {pool}, which may borrow.",
                opts=self.child(),
            )
            for pool in plan.pools
        }
        for runtime in runtimes:
            CustomResource(
                f"{prefix}-{runtime.name}",
                api_version=TRAINER_API,
                kind="ClusterTrainingRuntime",
                metadata={"name": runtime.name, "labels": {"trainer.kubeflow.org/framework": "torch"}},
                spec=runtime.spec,
                opts=self.child([release, classes[runtime.pool.name]]),
            )
        policies = [
            enforce(f"{prefix}.{policy.key}", policy, self.child([release]))
            for policy in training_policies(teams, runtimes)
        ]
        for team in teams:
            queue = CustomResource(
                f"{prefix}-{team.namespace}",
                api_version=KUEUE_API,
                kind="LocalQueue",
                metadata={"name": LOCAL_QUEUE, "namespace": team.namespace},
                spec={"clusterQueue": team.namespace},
                opts=self.child(),
            )
            self._access(f"{prefix}-{team.namespace}", team.namespace, [queue, restart, *policies])
        monitor_kueue(prefix, plan.spec, self.child())
        self.publish()

    def _restart_kueue(self, name: str, trainer: pulumi.CustomResource) -> pulumi.Resource:
        """A running Kueue that finds only some of Trainer's CRDs gives up on TrainJobs for good."""
        # Unknown while the release is new, so no preview patches a Deployment that is yet to come.
        version = trainer.id.apply(lambda _: TRAINER.version)
        return k8s.apps.v1.DeploymentPatch(
            f"{name}-kueue",
            metadata={
                "name": DEPLOYMENT,
                "namespace": KUEUE.namespace,
                "annotations": {"pulumi.com/patchForce": "true"},
            },
            spec={"template": {"metadata": {"annotations": {"eks-gpu/trainer": version}}}},
            opts=self.child([trainer], retain_on_delete=True),
        )

    def _access(self, name: str, namespace: str, after: Sequence[pulumi.Resource]) -> None:
        """A team writes TrainJobs, and only reads what decides when they run."""
        group = team_subject(namespace)
        inside, outside = "eks-gpu-training", f"eks-gpu-training-{namespace}"
        role = k8s.rbac.v1.Role(
            name,
            metadata={"name": inside, "namespace": namespace},
            rules=[
                {"api_groups": ["trainer.kubeflow.org"], "resources": ["trainjobs"], "verbs": WRITE},
                {"api_groups": ["jobset.x-k8s.io"], "resources": ["jobsets"], "verbs": READ},
                {"api_groups": ["kueue.x-k8s.io"], "resources": ["localqueues", "workloads"], "verbs": READ},
            ],
            opts=self.child(),
        )
        k8s.rbac.v1.RoleBinding(
            name,
            metadata={"name": inside, "namespace": namespace},
            role_ref={"api_group": RBAC, "kind": "Role", "name": inside},
            subjects=[group],
            opts=self.child([role, *after]),
        )
        cluster_role = k8s.rbac.v1.ClusterRole(
            name,
            metadata={"name": outside},
            rules=[
                {"api_groups": ["trainer.kubeflow.org"], "resources": ["clustertrainingruntimes"], "verbs": READ},
                {
                    "api_groups": ["kueue.x-k8s.io"],
                    "resources": ["clusterqueues"],
                    "resource_names": [namespace],
                    "verbs": READ,
                },
            ],
            opts=self.child(),
        )
        k8s.rbac.v1.ClusterRoleBinding(
            name,
            metadata={"name": outside},
            role_ref={"api_group": RBAC, "kind": "ClusterRole", "name": outside},
            subjects=[group],
            opts=self.child([cluster_role]),
        )
