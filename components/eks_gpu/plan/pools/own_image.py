"""Nodes that start from the user's own AMI. EKS adds nothing to their user data, so it must make them join.

A pool that is used alone therefore needs `endpoint`, `certificate_authority` and `service_cidr` in its ClusterHandle.
"""

from typing import NamedTuple

from eks_gpu.core.findings import Report
from eks_gpu.plan.node_groups import NodeGroupPlan
from eks_gpu.plan.pools.base import BasePoolPlan
from eks_gpu.plan.pools.managed_group import managed_group, pool_nodes
from eks_gpu.plan.pools.user_data import with_node_config

_MAX_USER_DATA_BYTES = 16 * 1024
_KARPENTERS_OWN_BYTES = 1536  # an allowance for the labels and settings that it adds


class ClusterAddress(NamedTuple):
    name: str
    endpoint: str
    certificate_authority: str  # in base64, as EKS gives it
    service_cidr: str


# Each part is a little longer than EKS's own.
_LONGEST_ADDRESS = ClusterAddress("n" * 100, "e" * 120, "c" * 1800, "r" * 43)


def joining_user_data(group: NodeGroupPlan, cluster: ClusterAddress) -> str:
    """EKS would label and taint a node only after it joined, and by then any pod could be on it."""
    flags = [f"--node-labels={','.join(f'{key}={value}' for key, value in sorted(group.labels.items()))}"]
    if taints := sorted(f"{taint.key}={taint.value}:{taint.effect.value}" for taint in group.taints):
        flags.append(f"--register-with-taints={','.join(taints)}")
    # Left to itself, nodeadm sets no cap, and a node would take more pods than the plan has addresses for.
    limit = {"config": {"maxPods": group.machine.max_pods}} if group.machine else {}
    details = {
        "name": cluster.name,
        "apiServerEndpoint": cluster.endpoint,
        "certificateAuthority": cluster.certificate_authority,
        "cidr": cluster.service_cidr,
    }
    return with_node_config(group.template.user_data, {"cluster": details, "kubelet": {"flags": flags, **limit}})


def check_own_image(pool: BasePoolPlan, report: Report) -> None:
    if pool.spec.uses_karpenter:
        _check_karpenters_user_data(pool, report)
    if not pool.spec.ami_id:
        return
    refuser = "Karpenter cannot follow" if pool.spec.uses_karpenter else "EKS refuses"
    for key, value in (("amiRelease", pool.spec.ami_release), ("version", pool.spec.version)):
        if value:
            report.at(key).error(
                "own-ami-pinned",
                f"{refuser} `{key}` beside `amiId`, since your image decides what the nodes run. Remove one of them.",
            )
    if (over := _bytes_over(managed_group(pool))) > 0:
        report.at("amiId").error(
            "user-data",
            "With your own image, the user data also holds the pool's labels and taints, and it is"
            f" {over} bytes over EC2's 16 KiB. Shorten `userData`, `labels` or `taints`.",
        )


def _check_karpenters_user_data(pool: BasePoolPlan, report: Report) -> None:
    """Karpenter makes every node join in much the same way."""
    if (over := _bytes_over(pool_nodes(pool)) + _KARPENTERS_OWN_BYTES) > 0:
        report.at("userData").error(
            "user-data",
            f"Karpenter adds the pool's labels and taints to the user data, which is then about {over} bytes over EC2's"
            " 16 KiB. Shorten `userData`, `labels` or `taints`.",
        )


def _bytes_over(group: NodeGroupPlan | None) -> int:
    return (len(joining_user_data(group, _LONGEST_ADDRESS).encode()) if group else 0) - _MAX_USER_DATA_BYTES
