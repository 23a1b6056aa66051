"""What GPU and CPU pools share: a role, and either a managed node group or the objects of Karpenter."""

from dataclasses import replace

import pulumi
import pulumi_aws as aws

from eks_gpu.plan.node_groups import NodeGroupPlan
from eks_gpu.plan.pools.base import BasePoolPlan
from eks_gpu.plan.pools.karpenter import KarpenterPool, karpenter_pool
from eks_gpu.plan.pools.managed_group import managed_group
from eks_gpu.resources import node_group
from eks_gpu.resources.addons.karpenter import Karpenter
from eks_gpu.resources.cluster.handle import ClusterHandle
from eks_gpu.resources.component import Component
from eks_gpu.resources.iam import Role
from eks_gpu.resources.pools.karpenter_nodes import karpenter_objects, node_identity


class NodePool(Component):
    node_group: aws.eks.NodeGroup | None
    """None if Karpenter runs the pool, and once a Capacity Block has ended."""
    role_arn: pulumi.Output[str]
    efa_security_group_id: pulumi.Output[str] | None

    def __init__(self, name: str, cluster: ClusterHandle, opts: pulumi.ResourceOptions | None) -> None:
        after = pulumi.ResourceOptions(depends_on=list(cluster.ready_for_nodes))
        super().__init__(name, pulumi.ResourceOptions.merge(after, opts))
        self._prefix, self._cluster = name, cluster

    def _declare(self, plan: BasePoolPlan, karpenter: Karpenter | None) -> None:
        """`karpenter` is None unless the stack installs it."""
        self._plan = plan
        self._cluster = cluster = replace(self._cluster, tags={**self._cluster.tags, **plan.spec.tags})
        role = node_group.node_role(
            # Each provisioner has a role of its own, since EKS makes and deletes the access entry of a managed group's.
            f"{self._prefix}{'.karpenter' if plan.spec.uses_karpenter else '-node'}",
            region=cluster.region,
            policies=plan.spec.node_policies,
            settings=cluster.roles,
            opts=self.child(),
        )
        self.role_arn, self.efa_security_group_id, self.node_group = role.arn, None, None
        rules: list[pulumi.Resource] = []
        if plan.identity.efa:
            self.efa_security_group_id, rules = self._efa_security_group()
        if group := managed_group(plan):
            self.node_group = self._node_group(group, role, rules)
            node_group.tag_auto_scaling_group(self._prefix, self.node_group, group, cluster.tags, self.child())
            if plan.block_phase == "before":
                self._schedule_block(self.node_group)
        elif nodes := karpenter_pool(plan):
            self._karpenter_nodes(nodes, role, rules, karpenter)
        self.publish("role_arn", "efa_security_group_id")

    @property
    def _security_groups(self) -> list[pulumi.Input[str]]:
        own = [] if self.efa_security_group_id is None else [self.efa_security_group_id]
        return [self._cluster.security_group_id, *self._plan.spec.security_group_ids, *own]

    def _karpenter_nodes(
        self, nodes: KarpenterPool, role: Role, rules: list[pulumi.Resource], karpenter: Karpenter | None
    ) -> None:
        name, cluster, plan = self._prefix, self._cluster, self._plan
        profile, ready = node_identity(
            f"{name}.karpenter", role, cluster, controller=karpenter.role if karpenter else None, opts=self.child()
        )
        placement_group: pulumi.Input[str] | None = plan.template.placement_group
        if plan.needs_placement_group:
            placement_group = self._own_placement_group(f"{plan.spec.instance_type}-{plan.zones[0].id}")
        node_class = nodes.node_class(
            instance_profile=profile,
            subnets=cluster.subnets,
            security_groups=self._security_groups,
            placement_group=placement_group,
            tags={"Name": name, **cluster.tags},
            kms_key=cluster.kms_key,
        )
        after = [*ready, *rules, *cluster.ready_for_pods, *([karpenter.controller] if karpenter else [])]
        karpenter_objects(name, nodes, node_class, self.child(after, provider=cluster.provider))

    def _efa_security_group(self) -> tuple[pulumi.Output[str], list[pulumi.Resource]]:
        name = f"{self._prefix}-efa"
        group = aws.ec2.SecurityGroup(
            name,
            vpc_id=self._cluster.vpc_id,
            description="EFA traffic within a GPU pool",
            tags=dict(self._cluster.tags),
            opts=self.child(),
        )
        # EFA traffic has no IP address, so only a rule that names the group matches it, outbound too.
        return group.id, [
            rule(
                name,
                security_group_id=group.id,
                referenced_security_group_id=group.id,
                ip_protocol="-1",
                tags=dict(self._cluster.tags),
                opts=self.child(),
            )
            for rule in (aws.vpc.SecurityGroupIngressRule, aws.vpc.SecurityGroupEgressRule)
        ]

    def _node_group(self, group: NodeGroupPlan, role: Role, rules: list[pulumi.Resource]) -> aws.eks.NodeGroup:
        cluster, identity = self._cluster, group.identity
        template = node_group.launch_template(
            # Another template replaces the node group, where new labels alone would repartition GPUs in use.
            # A restart of the MPS daemon, for another number of replicas, would likewise end its clients.
            f"{self._prefix}.{identity.partitioning or 'cpu'}{'.efa' if identity.efa else ''}",
            group,
            node_name=self._prefix,
            security_groups=self._security_groups,
            placement_group=self._placement_group(group),
            tags=cluster.tags,
            opts=self.child(),
            cluster=cluster,
            kms_key=cluster.kms_key,
        )
        return node_group.node_group(
            f"{self._prefix}.{identity.name}",
            group,
            cluster,
            template=template,
            role=role,
            subnet_ids=[cluster.subnets[zone.id] for zone in group.zones],
            opts=self.child(rules),
        )

    def _placement_group(self, group: NodeGroupPlan) -> pulumi.Input[str] | None:
        if not self._plan.needs_placement_group:
            return group.template.placement_group
        # A placement group is tied to its first instance's zone, so a successor elsewhere needs another.
        place = f"-{group.zones[0].id}" if group.identity.zones else ""
        return self._own_placement_group(f"{group.instance_type}{place}")

    def _own_placement_group(self, suffix: str) -> pulumi.Output[str]:
        name, tags = f"{self._prefix}.{suffix}", dict(self._cluster.tags)
        return aws.ec2.PlacementGroup(name, strategy="cluster", tags=tags, opts=self.child()).name

    def _schedule_block(self, group: aws.eks.NodeGroup) -> None:
        """The block is paid for from its first minute, whether or not anyone runs `up` then."""
        aws.autoscaling.Schedule(
            f"{self._prefix}.block-start",
            scheduled_action_name="eks-gpu-block-start",
            autoscaling_group_name=node_group.auto_scaling_group(group),
            start_time=f"{self._plan.spec.capacity.start:%Y-%m-%dT%H:%M:%SZ}",
            min_size=self._plan.max_nodes,
            max_size=self._plan.max_nodes,
            desired_capacity=self._plan.max_nodes,
            opts=self.child(),
        )
