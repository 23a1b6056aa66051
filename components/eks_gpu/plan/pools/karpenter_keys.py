"""What a pool with `provisioner: karpenter` cannot have, and what to write instead."""

import re
from collections.abc import Iterable

from eks_gpu.core.findings import Report
from eks_gpu.core.versions import KARPENTER
from eks_gpu.plan.account import FoundCluster
from eks_gpu.plan.pools.base import BasePoolPlan
from eks_gpu.spec.platform import PlatformSpec
from eks_gpu.spec.pool import Market, PoolSpec

KARPENTER_KUBERNETES = "1.36"  # the newest that the pinned Karpenter supports
MAX_KARPENTER_POOLS = 15

_KARPENTERS_OWN = re.compile(r"(.+\.)?karpenter\.(sh|k8s\.aws)/")
# Each label becomes one of a NodeClaim's 100 requirements, and ours and Karpenter's own count too.
_MAX_LABELS = 50
_OR_MANAGED = "remove `provisioner` to get a managed node group"


def check_karpenter_keys(spec: PoolSpec, report: Report, *, cluster_version: str | None) -> None:
    """`report` is at the pool."""
    if spec.nodes.min:
        report.at("nodes").error(
            "karpenter-minimum",
            f"Karpenter keeps no minimum: it starts nodes only for waiting pods. Write"
            f" `nodes: {{max: {spec.nodes.max}}}`, and let a service's `replicas.min` keep nodes running. Or"
            f" {_OR_MANAGED}.",
        )
    if spec.capacity.capacity_block:
        report.at("capacity").error(
            "karpenter-block",
            "A Capacity Block is prepaid, and Karpenter would leave its nodes off until pods wait. Give the block a"
            f" pool of its own, and there {_OR_MANAGED}, which runs for the whole block.",
        )
    if cluster_version and cluster_version > KARPENTER_KUBERNETES:
        report.at("provisioner").error(
            "karpenter-version",
            f"Karpenter {KARPENTER.version} supports Kubernetes up to {KARPENTER_KUBERNETES}, not {cluster_version}."
            f' Keep `cluster.version` at "{KARPENTER_KUBERNETES}", or {_OR_MANAGED}.',
        )
    _check_managed_group_keys(spec, report)
    _check_prefix(spec.labels, report.at("labels"))
    _check_prefix(spec.tags, report.at("tags"))
    for taint in spec.taints:
        if _KARPENTERS_OWN.match(taint.key):
            report.at("taints").error("reserved-key", _reserved(taint.key))
    if len(spec.labels) > _MAX_LABELS:
        report.at("labels").error(
            "out-of-range", f"Karpenter could start no node with so many labels. Keep at most {_MAX_LABELS}."
        )


def check_karpenter_stack(spec: PlatformSpec, report: Report, *, found: FoundCluster | None) -> None:
    """`report` is at the top of a file that has such a pool."""
    _check_prefix(spec.tags, report.at("tags"))
    if found and found.authentication_mode == "CONFIG_MAP":
        report.at("cluster", "existing").error(
            "karpenter-access",
            f"Karpenter's nodes join through an access entry, and {spec.cluster.existing} takes none. Its owner can set"
            " its authentication mode to API_AND_CONFIG_MAP. Or remove `provisioner` to get managed node groups.",
        )
    if spec.install.karpenter:
        if sum(pool.uses_karpenter for pool in spec.all_pools) > MAX_KARPENTER_POOLS:
            report.at("gpuPools").error(
                "out-of-range",
                "Karpenter's role names the node role of each of its pools, and IAM limits its size. Keep"
                f" `provisioner: karpenter` on at most {MAX_KARPENTER_POOLS} pools.",
            )
    elif spec.cluster.existing:
        key = " and to use `kmsKey`" if spec.kms_key else ""
        report.at("install", "karpenter").warn(
            "owners-karpenter",
            "Your Karpenter needs the feature gate `nodeOverlay`, and `preferencePolicy: Ignore`, or it buys too many"
            f" nodes. Its role must be allowed to pass the pools' node roles to EC2{key}. Run `eks-gpu doctor`.",
        )
    else:
        report.at("install", "karpenter").warn(
            "no-karpenter-yet",
            "A new cluster has no Karpenter, so the first `pulumi up` fails at these pools. Remove this key, or install"
            " yours then, with the feature gate `nodeOverlay` and `preferencePolicy: Ignore`, and run it again.",
        )


def _check_prefix(keys: Iterable[str], report: Report) -> None:
    for key in filter(_KARPENTERS_OWN.match, keys):
        report.at(key).error("reserved-key", _reserved(key))


def check_type_order(pool: BasePoolPlan, report: Report) -> None:
    """A managed group tries on-demand types in the order written."""
    (own, price), *fallbacks = pool.hourly_prices.items()
    cheaper = [name for name, other in fallbacks if price and other and other < price]
    if pool.spec.uses_karpenter and cheaper and Market.ON_DEMAND in pool.spec.markets:
        report.at("fallbackTypes").warn(
            "fallback-cheaper",
            f"Karpenter buys the cheapest type that fits the waiting pods, so it prefers {cheaper[0]} to {own}. Make"
            " that the `instanceType`, or remove it.",
        )


def _check_managed_group_keys(spec: PoolSpec, report: Report) -> None:
    if "max_unavailable" in spec.model_fields_set:
        report.at("maxUnavailable").error(
            "karpenter-key",
            "This paces the updates of a managed group. Karpenter's nodes are drained as fast as their pods' disruption"
            f" budgets allow. Remove it, or {_OR_MANAGED}.",
        )
    if "node_repair" in spec.model_fields_set and spec.node_repair:
        report.at("nodeRepair").error(
            "karpenter-key",
            "EKS repairs the nodes of managed groups only, and Karpenter's own repair is alpha, so an unready node"
            f" stays until you delete it. Remove this key, or {_OR_MANAGED}.",
        )


def _reserved(key: str) -> str:
    return f"Karpenter keeps {key} for itself. Use a prefix of your own."
