"""The EKS cluster, ready for workloads."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import pulumi
import pulumi_aws as aws
import pulumi_kubernetes as k8s

from eks_gpu.core import names
from eks_gpu.core.findings import Report
from eks_gpu.plan.account import Account, managed_policy, partition_of
from eks_gpu.plan.cluster.addon_configuration import DNS, EBS_DRIVER
from eks_gpu.plan.cluster.control_plane import ClusterPlan, cluster_name, plan_cluster, system_type
from eks_gpu.plan.cluster.managed_addons import ManagedAddonPlan
from eks_gpu.plan.encryption import check_key, cluster_log_group, volume_statements
from eks_gpu.plan.tags import check_tag_case
from eks_gpu.resources import node_group
from eks_gpu.resources.account import look_up_account
from eks_gpu.resources.cluster.handle import ClusterHandle, RoleSettings
from eks_gpu.resources.cluster.key_guard import refuse_key_change
from eks_gpu.resources.cluster.kubeconfig import kubeconfig
from eks_gpu.resources.cluster.managed_addon import POD_IDENTITY_SERVICE, managed_addon
from eks_gpu.resources.cluster.provider import cluster_provider
from eks_gpu.resources.cluster.storage_class import ebs_storage_class
from eks_gpu.resources.component import Component, heeded
from eks_gpu.resources.iam import service_role
from eks_gpu.spec.cluster import ClusterSpec
from eks_gpu.spec.platform import Environment

_LOG_TYPES = ["api", "audit", "authenticator", "controllerManager", "scheduler"]


class Cluster(Component):
    """EKS with its access entries, system nodes and add-ons. `subnets` maps a zone's name or ID to a private subnet."""

    name: pulumi.Output[str]
    arn: pulumi.Output[str]
    version: pulumi.Output[str]
    endpoint: pulumi.Output[str]
    security_group_id: pulumi.Output[str]
    oidc_issuer: pulumi.Output[str]
    oidc_provider_arn: pulumi.Output[str]
    kubeconfig: pulumi.Output[str]
    provider: k8s.Provider
    storage_class: k8s.storage.v1.StorageClass
    ready_for_nodes: list[pulumi.Resource]
    """What a node group must wait for, and be deleted before."""
    ready_for_pods: list[pulumi.Resource]
    """What anything in the cluster must wait for, and be deleted before."""
    handle: ClusterHandle
    """For `GpuNodePool`, `Autoscaler` and `Triton`."""

    def __init__(
        self,
        name: str,
        spec: ClusterSpec,
        *,
        region: str,
        environment: str,
        subnets: Mapping[str, pulumi.Input[str]],
        egress: Sequence[pulumi.Resource] = (),
        tags: Mapping[str, str] | None = None,
        permissions_boundary: str | None = None,
        kms_key: str | None = None,
        account: Account | None = None,
        opts: pulumi.ResourceOptions | None = None,
        _plan: ClusterPlan | None = None,
        _vpc_id: pulumi.Input[str] | None = None,
    ) -> None:
        super().__init__(name, opts)
        stage, report = Environment(environment), Report("cluster")
        known = account or look_up_account(
            region, parent=self, instance_types=[system_type(spec, stage)], admins=spec.admins
        )
        subnet_in = node_group.subnets_by_zone(subnets, known, report)
        if (plan := _plan) is None:
            named = spec.model_copy(
                update={"name": cluster_name(spec, project=pulumi.get_project(), stack=pulumi.get_stack())}
            )
            check_tag_case(tags or {}, report.at("tags"))
            check_key(kms_key, report.at("kmsKey"), region=region)
            plan = plan_cluster(named, report, environment=stage, account=known, zones=list(subnet_in), tags=tags)
            plan = heeded(plan, report)
        self._prefix, self._plan, self._region, self._tags = name, plan, region, dict(tags or {})
        self._roles, self._key = RoleSettings(self._tags, permissions_boundary), kms_key
        refuse_key_change(plan.name, kms_key, parent=self)

        cluster = self._control_plane([subnet_in[zone] for zone in plan.control_plane_zones])
        access = [*self._access_entries(), *self._private_endpoint_rules()]
        self.ready_for_nodes = [*egress, *(self._addon(addon, []) for addon in plan.addons if addon.before_nodes)]
        self.handle = ClusterHandle(
            name=plan.name,
            version=plan.version,
            region=region,
            vpc_id=cluster.vpc_config.apply(lambda config: config.vpc_id or "") if _vpc_id is None else _vpc_id,
            subnets={zone.id: subnet for zone, subnet in subnet_in.items()},
            security_group_id=self.security_group_id,
            oidc_provider_arn=self.oidc_provider_arn,
            oidc_issuer=self.oidc_issuer,
            endpoint=self.endpoint,
            certificate_authority=cluster.certificate_authority.apply(lambda authority: authority.data or ""),
            service_cidr=cluster.kubernetes_network_config.apply(lambda network: network.service_ipv4_cidr or ""),
            tags=self._tags,
            permissions_boundary=permissions_boundary,
            kms_key=kms_key,
            ready_for_nodes=self.ready_for_nodes,
            live_name=self.name,
            live_version=self.version,
        )
        system = self._system_nodes()
        # An account's first node group makes EKS's service-linked role, which others that start with it cannot use yet.
        self.ready_for_nodes = [*self.ready_for_nodes, system]
        addons = {addon.name: self._addon(addon, [system]) for addon in plan.addons if not addon.before_nodes}
        self.ready_for_pods = [*access, system, addons[DNS]]
        self.provider = cluster_provider(
            name,
            kubeconfig=self.kubeconfig,
            cluster_name=self.name,
            identifier=self.identifier,
            opts=self.child(self.ready_for_pods),
        )
        self.storage_class = ebs_storage_class(
            name,
            names.STORAGE_CLASS,
            is_default=True,
            kms_key=kms_key,
            opts=self.child([*self.ready_for_pods, addons[EBS_DRIVER]], provider=self.provider),
        )
        self.handle = replace(
            self.handle,
            provider=self.provider,
            ready_for_nodes=self.ready_for_nodes,
            ready_for_pods=self.ready_for_pods,
        )
        self.publish("name", "arn", "version", "endpoint", "security_group_id", "oidc_issuer", "oidc_provider_arn")

    def _control_plane(self, subnet_ids: list[pulumi.Input[str]]) -> aws.eks.Cluster:
        name, plan = self._prefix, self._plan
        role = service_role(
            f"{name}-cluster",
            service="eks.amazonaws.com",
            policy_arns=[managed_policy(self._region, "AmazonEKSClusterPolicy")],
            settings=self._roles,
            opts=self.child(),
        )
        key_arn = self._key or self._own_key().arn
        # Left to EKS, the group would never expire and would outlive the cluster.
        logs = aws.cloudwatch.LogGroup(
            name,
            name=cluster_log_group(plan.name),
            kms_key_id=self._key,
            retention_in_days=plan.log_retention_days,
            tags=self._tags,
            opts=self.child(),
        )
        vpc: aws.eks.ClusterVpcConfigArgsDict = {
            "subnet_ids": subnet_ids,
            "endpoint_private_access": True,
            "endpoint_public_access": bool(plan.api_access.public),
        }
        if plan.api_access.public:
            vpc["public_access_cidrs"] = list(plan.api_access.public)
        cluster = aws.eks.Cluster(
            name,
            name=plan.name,
            version=plan.version,
            role_arn=role.arn,
            vpc_config=vpc,
            access_config={"authentication_mode": "API", "bootstrap_cluster_creator_admin_permissions": False},
            bootstrap_self_managed_addons=False,
            encryption_config={"provider": {"key_arn": key_arn}, "resources": ["secrets"]},
            enabled_cluster_log_types=_LOG_TYPES,
            kubernetes_network_config={"service_ipv4_cidr": plan.service_cidr} if plan.service_cidr else None,
            deletion_protection=plan.deletion_protection,
            tags=self._tags | ({names.KEY_TAG: self._key} if self._key else {}),
            opts=self.child(
                [*role.ready, logs],
                # EKS refuses subnets outside the cluster's first zones. Nodes need not be in those.
                ignore_changes=["vpcConfig.subnetIds"],
                # EKS's own flag would stop a destroy only after the nodes and workloads had gone.
                protect=plan.deletion_protection or None,
            ),
        )
        self.name, self.arn, self.version, self.endpoint = cluster.name, cluster.arn, cluster.version, cluster.endpoint
        self.identifier = pulumi.Output.concat(cluster.arn, " ", cluster.endpoint)
        self.security_group_id = cluster.vpc_config.apply(lambda config: config.cluster_security_group_id or "")
        self.oidc_issuer = cluster.identities.apply(lambda found: (found[0].oidcs or [])[0].issuer or "")
        self.oidc_provider_arn = aws.iam.OpenIdConnectProvider(
            name, url=self.oidc_issuer, client_id_lists=["sts.amazonaws.com"], tags=self._tags, opts=self.child()
        ).arn
        self.kubeconfig = pulumi.Output.all(
            name=cluster.name, endpoint=cluster.endpoint, certificate_authority=cluster.certificate_authority.data
        ).apply(lambda known: kubeconfig(**known, region=self._region))
        return cluster

    def _own_key(self) -> aws.kms.Key:
        return aws.kms.Key(
            f"{self._prefix}-secrets",
            description=f"Kubernetes secrets of {self._plan.name}",
            enable_key_rotation=True,
            tags=self._tags,
            opts=self.child(protect=self._plan.deletion_protection or None),
        )

    def _access_entries(self) -> list[pulumi.Resource]:
        access: list[pulumi.Resource] = []
        for principal in self._plan.principals:
            name = f"{self._prefix}-{principal.arn.split(':', 4)[4].replace(':', '/')}"
            entry = aws.eks.AccessEntry(
                name,
                cluster_name=self.name,
                principal_arn=principal.arn,
                type="STANDARD",
                kubernetes_groups=list(principal.groups),
                tags=self._tags,
                opts=self.child(),
            )
            access.append(entry)
            if principal.policy:
                association = aws.eks.AccessPolicyAssociation(
                    f"{name}-{principal.policy}",
                    cluster_name=self.name,
                    principal_arn=principal.arn,
                    policy_arn=f"arn:{partition_of(self._region)}:eks::aws:cluster-access-policy/{principal.policy}",
                    access_scope={"type": "cluster"},
                    opts=self.child([entry]),
                )
                access.append(association)
        return access

    def _private_endpoint_rules(self) -> list[pulumi.Resource]:
        return [
            aws.vpc.SecurityGroupIngressRule(
                f"{self._prefix}-api-{cidr}",
                description="Kubernetes API",
                security_group_id=self.security_group_id,
                cidr_ipv4=cidr,
                ip_protocol="tcp",
                from_port=443,
                to_port=443,
                tags=self._tags,
                opts=self.child(),
            )
            for cidr in self._plan.api_access.private
        ]

    def _addon(self, addon: ManagedAddonPlan, after: list[pulumi.Resource]) -> aws.eks.Addon:
        name = f"{self._prefix}-{addon.name}"
        role = None
        if addon.service_accounts:
            role = service_role(
                name,
                service=POD_IDENTITY_SERVICE,
                policy_arns=addon.policies,
                statements=volume_statements(self._key) if self._key and addon.name == EBS_DRIVER else (),
                settings=self._roles,
                opts=self.child(),
            )
        return managed_addon(
            name,
            addon,
            cluster_name=self.name,
            cluster_version=self._plan.version,
            role=role,
            tags=self._tags,
            if_installed="OVERWRITE",
            opts=self.child(after),
        )

    def _system_nodes(self) -> aws.eks.NodeGroup:
        name, plan = f"{self._prefix}-system", self._plan.system
        assert plan is not None, "only an existing cluster has no system nodes"
        role = node_group.node_role(f"{name}-node", region=self._region, settings=self._roles, opts=self.child())
        template = node_group.launch_template(
            name,
            plan,
            node_name=name,
            security_groups=[self.security_group_id],
            tags=self._tags,
            kms_key=self._key,
            opts=self.child(),
        )
        group = node_group.node_group(
            name,
            plan,
            self.handle,
            template=template,
            role=role,
            subnet_ids=[self.handle.subnets[zone.id] for zone in plan.zones],
            opts=self.child(self.ready_for_nodes),
        )
        node_group.tag_auto_scaling_group(name, group, plan, self._tags, self.child())
        return group
