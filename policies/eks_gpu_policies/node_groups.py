"""What a managed node group's nodes will be, read from the group and its launch template."""

from functools import cached_property

from eks_gpu.core.names import GPU_RESOURCE, SHARING_KEY
from eks_gpu.hardware import catalog
from eks_gpu_policies.node_pools import NodePool
from eks_gpu_policies.nodes import MOST_GPUS_PER_NODE, Nodes, gpus_of
from eks_gpu_policies.resources import NODE_POOL, Resource, Stack

GROUP_KINDS = ("eks.NodeGroup", NODE_POOL)
_SLOTS_TAG = "k8s.io/cluster-autoscaler/node-template/resources/"
_EFFECTS = {"NO_SCHEDULE": "NoSchedule", "NO_EXECUTE": "NoExecute"}


class NodeGroup(Nodes):
    @cached_property
    def templates(self) -> list[Resource]:
        return self.stack.sources(self.resource, "launchTemplate", "ec2.LaunchTemplate")

    @cached_property
    def instance_types(self) -> list[str]:
        in_templates = [name for template in self.templates for name in template["instanceType"].texts]
        return self.resource["instanceTypes"].texts or in_templates

    @property
    def has_nvidia_ami(self) -> bool:
        return self.resource["amiType"].text.endswith(("_NVIDIA", "_NVIDIA_FIPS", "_GPU"))

    @cached_property
    def gpus_per_node(self) -> int:
        if not self.instance_types:
            return MOST_GPUS_PER_NODE if self.has_nvidia_ami else 0
        listed = all(name in catalog.instance_types() for name in self.instance_types)
        if not listed and self.labels.get(SHARING_KEY) == "whole" and self._tagged_slots.get(GPU_RESOURCE):
            return self._tagged_slots[GPU_RESOURCE]
        return max(map(gpus_of, self.instance_types))

    @cached_property
    def labels(self) -> dict[str, str]:
        return {key: value.text for key, value in self.resource["labels"].entries()}

    @cached_property
    def taints(self) -> list[tuple[str, str, str]]:
        taints = [(taint["key"].text, taint["value"].text, taint["effect"].text) for taint in self.resource["taints"]]
        return [(key, value, _EFFECTS[effect]) for key, value, effect in taints if effect in _EFFECTS]

    @cached_property
    def slots(self) -> dict[str, int]:
        """Its GPUs, unless the tags that the autoscaler reads say otherwise."""
        offered = {GPU_RESOURCE: self.gpus_per_node} | self._tagged_slots
        return {name: count for name, count in offered.items() if count and name.startswith("nvidia.com/")}

    @cached_property
    def _tagged_slots(self) -> dict[str, int]:
        tags = self.resource["tags"].entries()
        return {key.removeprefix(_SLOTS_TAG): value.count for key, value in tags if key.startswith(_SLOTS_TAG)}


def nodes_of(resource: Resource, stack: Stack) -> Nodes:
    return NodePool(resource, stack) if resource.kind == NODE_POOL else NodeGroup(resource, stack)


def gpu_groups(stack: Stack) -> list[Nodes]:
    groups = (nodes_of(resource, stack) for resource in stack.of_kind(*GROUP_KINDS))
    return [group for group in groups if group.gpus_per_node]
