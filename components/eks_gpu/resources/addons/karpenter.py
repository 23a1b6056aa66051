"""Karpenter: its CRDs, its controller with a role, and the queue that warns it of interruptions."""

import json
from collections.abc import Mapping

import pulumi
import pulumi_aws as aws

from eks_gpu.core.versions import KARPENTER, KARPENTER_CRDS
from eks_gpu.plan.addons.addon import AddonPlan
from eks_gpu.plan.addons.karpenter import INTERRUPTIONS
from eks_gpu.plan.addons.karpenter_role import queue_name
from eks_gpu.resources.addons.helm_release import HelmAddon
from eks_gpu.resources.cluster.handle import ClusterHandle
from eks_gpu.resources.component import Component
from eks_gpu.resources.iam import Role, policy_document

_RETENTION_SECONDS = 300  # a spot warning is worth nothing after two minutes
_MAX_RULE_PREFIX = 38  # EventBridge takes 64 characters, and the provider adds 26


class Karpenter(Component):
    """Only it can end its instances. So pools wait for `controller`, and are deleted while it and its network stand."""

    controller: HelmAddon
    role: Role

    def __init__(
        self, name: str, addons: Mapping[str, AddonPlan], cluster: ClusterHandle, opts: pulumi.ResourceOptions
    ) -> None:
        super().__init__(name, cluster.for_pods(opts))
        crds = HelmAddon(f"{name}-crd", addons[KARPENTER_CRDS.name], cluster, self.child())
        after = [crds.release, self._queue(name, cluster), *cluster.ready_for_nodes]
        self.controller = HelmAddon(name, addons[KARPENTER.name], cluster, self.child(after))
        assert self.controller.role is not None
        self.role = self.controller.role
        self.publish()

    def _queue(self, name: str, cluster: ClusterHandle) -> aws.sqs.Queue:
        queue = aws.sqs.Queue(
            name,
            name=queue_name(cluster.name),
            message_retention_seconds=_RETENTION_SECONDS,
            # Not `kmsKey`, whose policy would have to admit EventBridge. The events hold instance IDs and no data.
            sqs_managed_sse_enabled=True,
            tags=dict(cluster.tags),
            opts=self.child(),
        )
        rules = {
            key: aws.cloudwatch.EventRule(
                f"{name}-{key}",
                name_prefix=f"{name[: _MAX_RULE_PREFIX - len(key) - 2]}-{key}-",
                description=f"Tells Karpenter in {cluster.name} of each {detail_type}",
                event_pattern=json.dumps({"source": [source], "detail-type": [detail_type]}),
                tags=dict(cluster.tags),
                opts=self.child(),
            )
            for key, (source, detail_type) in INTERRUPTIONS.items()
        }
        statements = [
            {
                "Effect": "Allow",
                "Principal": {"Service": "events.amazonaws.com"},
                "Action": "sqs:SendMessage",
                "Resource": queue.arn,
                # A forged warning would have Karpenter drain a node.
                "Condition": {"ArnEquals": {"aws:SourceArn": [rule.arn for rule in rules.values()]}},
            },
            {
                "Effect": "Deny",
                "Principal": "*",
                "Action": "sqs:*",
                "Resource": queue.arn,
                "Condition": {"Bool": {"aws:SecureTransport": "false"}},
            },
        ]
        document = pulumi.Output.json_dumps(policy_document(statements))
        policy = aws.sqs.QueuePolicy(name, queue_url=queue.url, policy=document, opts=self.child())
        for key, rule in rules.items():
            aws.cloudwatch.EventTarget(
                f"{name}-{key}", rule=rule.name, target_id="karpenter", arn=queue.arn, opts=self.child([policy])
            )
        return queue
