"""The cluster with its node groups and Karpenter's instances, as AWS has them now."""

from dataclasses import dataclass, field

from eks_gpu.core import names
from eks_gpu.live.doctor.karpenter_instances import karpenter_instances, node_pool_of, pool_of
from eks_gpu.live.session import Answer, Aws, tags_of, unless_absent


@dataclass(frozen=True)
class Deployed:
    cluster: Answer
    groups: dict[str | None, Answer]  # by pool; None is the system nodes
    instances: list[Answer] = field(default_factory=list)  # Karpenter's

    def size(self, pool: str | None) -> int:
        return self.group_size(pool) + len(self.instances_in(pool))

    def instances_in(self, pool: str | None) -> list[Answer]:
        return [one for one in self.instances if pool_of(one) == pool]

    def instances_of(self, node_pool: str) -> list[Answer]:
        return [one for one in self.instances if node_pool_of(one) == node_pool]

    def group_size(self, pool: str | None) -> int:
        return int(self.groups[pool]["scalingConfig"]["desiredSize"]) if pool in self.groups else 0


def describe_cluster(aws: Aws, name: str) -> Answer | None:
    return unless_absent("ResourceNotFoundException", aws, "eks", "describe_cluster", name=name).get("cluster")


def describe_groups(aws: Aws, cluster: str) -> list[Answer]:
    return [
        aws.call("eks", "describe_nodegroup", clusterName=cluster, nodegroupName=group)["nodegroup"]
        for group in aws.items("eks", "list_nodegroups", "nodegroups", clusterName=cluster)
    ]


def find_deployed(aws: Aws, name: str, *, owner: str | None = None) -> Deployed | None:
    """With `owner`, the cluster is not the stack's, and only the groups with that tag are."""
    cluster = describe_cluster(aws, name)
    if cluster is None:
        return None
    described = [one for one in describe_groups(aws, name) if owner in (None, tags_of(one).get(names.CLUSTER_TAG))]
    groups: dict[str | None, Answer] = {}
    # Halfway through a replacement a pool has two groups, and the newer one stays.
    for group in sorted(described, key=lambda group: group["createdAt"]):
        labels = group.get("labels") or {}
        if group["status"] != "DELETING" and (names.POOL_LABEL in labels or labels.get(names.ROLE_LABEL) == "system"):
            groups[labels.get(names.POOL_LABEL)] = group
    return Deployed(cluster, groups, karpenter_instances(aws, owner or name))
