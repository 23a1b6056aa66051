"""What a platform's application load balancers share: a class, the controller's permissions, and subnets."""

import json

import pulumi
import pulumi_aws as aws
from pulumi_kubernetes.networking import v1 as networking

from eks_gpu.core.load_balancers import INGRESS_CLASS
from eks_gpu.core.names import STACK_TAG
from eks_gpu.plan.addons.load_balancer import https_statements
from eks_gpu.plan.platform import PlatformPlan
from eks_gpu.plan.serving.balancers import balancer_subnets, https_balancers
from eks_gpu.resources.cluster.handle import ClusterHandle
from eks_gpu.resources.component import Component
from eks_gpu.resources.iam import Role, policy_document
from eks_gpu.resources.network import Network
from eks_gpu.resources.serving.https import Entrance
from eks_gpu.spec.triton import TritonSpec


class Entrances(Component):
    """Apart from the controller's release and its policy, which an update changes before it deletes any Ingress. The
    controller could then no longer delete the last balancer."""

    def __init__(
        self,
        name: str,
        plan: PlatformPlan,
        *,
        cluster: ClusterHandle,
        network: Network,
        controller_role: Role | None,
        opts: pulumi.ResourceOptions,
    ) -> None:
        super().__init__(name, opts)
        guest = plan.tags.get(STACK_TAG)
        ingress_class = networking.IngressClass(
            name,
            metadata={"name": INGRESS_CLASS},
            spec={"controller": "ingress.k8s.aws/alb"},
            opts=self.child(cluster.ready_for_pods),
        )
        self.ready: list[pulumi.Resource] = [ingress_class]
        if controller_role:
            document = policy_document(https_statements(cluster.name, cluster.region))
            self.ready.append(
                aws.iam.RolePolicy(name, role=controller_role.name, policy=json.dumps(document), opts=self.child())
            )
        all_public = all(https_balancers(plan.spec.triton).values())
        own = [] if all_public else self._subnets(name, plan, network)
        self._internal = Entrance(INGRESS_CLASS, own or cluster.subnet_ids, guest)
        self._public = Entrance(
            INGRESS_CLASS, [id_ for _, id_ in sorted(network.public_subnets.items())] or None, guest
        )
        self.publish()

    def of(self, service: TritonSpec) -> Entrance:
        return self._public if service.https and service.https.public else self._internal

    def _subnets(self, prefix: str, plan: PlatformPlan, network: Network) -> list[pulumi.Output[str]]:
        ids = []
        for zone, cidr in sorted(balancer_subnets(plan.network).items(), key=lambda item: item[0].id):
            name = f"{prefix}-{zone.id}"
            subnet = aws.ec2.Subnet(
                name,
                vpc_id=network.vpc_id,
                availability_zone=zone.name,
                cidr_block=cidr,
                tags={"Name": name, **plan.tags},
                opts=self.child(),
            )
            # The nodes' table, so that a route to a VPN or to another VPC serves the balancers too.
            table = network.private_route_tables[zone.id]
            self.ready.append(
                aws.ec2.RouteTableAssociation(name, subnet_id=subnet.id, route_table_id=table, opts=self.child())
            )
            ids.append(subnet.id)
        return ids
