"""Checks of the keys that every pool has."""

import re
from collections.abc import Sequence

from eks_gpu.core import names
from eks_gpu.core.findings import Report
from eks_gpu.core.spelling import quoted
from eks_gpu.plan.cluster.kubernetes_version import check_pool_version
from eks_gpu.plan.pools.karpenter_keys import check_karpenter_keys
from eks_gpu.plan.pools.purchase import check_capacity
from eks_gpu.plan.roles import check_policies, node_policies
from eks_gpu.spec.field_types import NAME_PATTERN
from eks_gpu.spec.pool import PoolSpec, Taint

_EKS_RESERVED = re.compile(r"(.+\.)?(kubernetes\.io|k8s\.io|eks\.amazonaws\.com)/")
_GENERATED_KEYS = {
    names.GPU_RESOURCE,
    names.DEVICE_PLUGIN_CONFIG_LABEL,
    names.MIG_CONFIG_LABEL,
    names.MIG_STATE_LABEL,
    names.ACCELERATOR_LABEL,
}


def check_pool_keys(
    name: str,
    spec: PoolSpec,
    report: Report,
    *,
    own_taints: Sequence[Taint],
    region: str | None,
    cluster_version: str | None,
) -> None:
    _check_name(name, report)
    check_capacity(spec, report)
    check_pool_version(spec, report, cluster_version)
    _check_taints(spec, own_taints, report.at("taints"))
    if region:
        check_policies(spec.node_policies, report.at("nodePolicies"), region=region, ours=node_policies(region))
    _check_labels(spec, report.at("labels"))
    if spec.uses_karpenter:
        check_karpenter_keys(spec, report, cluster_version=cluster_version)
    elif spec.max_unavailable > spec.nodes.max:
        report.at("maxUnavailable").error(
            "max-unavailable", f"EKS refuses more than the pool's `nodes.max`. Lower it to {spec.nodes.max}."
        )


def _check_name(name: str, report: Report) -> None:
    """A stack file's names were checked as it was read, but a program's were not."""
    advice = "Name it with up to 32 lower-case letters, digits and hyphens, beginning with a letter."
    if not re.fullmatch(r"[A-Za-z0-9]([A-Za-z0-9_-]{0,61}[A-Za-z0-9])?", name):
        report.error("bad-name", f"{quoted(name)} cannot be a node label or the name of a node group. {advice}")
    elif not re.fullmatch(NAME_PATTERN, name):
        report.warn("bad-name", f"A stack file would not take the name {quoted(name)}. {advice}")


def _check_labels(spec: PoolSpec, report: Report) -> None:
    for key in spec.labels:
        if _is_generated(key):
            report.at(key).error("reserved-key", f"{key} is generated from the pool's other keys. Remove it.")
        elif _EKS_RESERVED.match(key):
            report.at(key).error("reserved-key", f"EKS keeps {key} for itself. Use a prefix of your own.")


def _check_taints(spec: PoolSpec, ours: Sequence[Taint], report: Report) -> None:
    """One of ours may be written out, as other tools ask for."""
    gpu = next((taint for taint in ours if taint.key == names.GPU_RESOURCE), None)
    theirs = [taint for taint in spec.taints if taint not in ours]
    for taint in theirs:
        if gpu and taint.key == gpu.key:
            if taint.effect == gpu.effect:
                report.warn(
                    "taint-value",
                    f"Every GPU node has the taint {gpu.key}={gpu.value}:{gpu.effect}, which stays as it is, so a pod"
                    f" that tolerates only the value {taint.value} cannot run here. Remove this taint, and tolerate the"
                    " key with `operator: Exists`.",
                )
        elif _is_generated(taint.key):
            report.error("reserved-key", f"{taint.key} is generated from the pool's other keys. Remove it.")
    effects = [(taint.key, taint.effect) for taint in theirs]
    for key, effect in {pair for pair in effects if effects.count(pair) > 1}:
        report.error("duplicate-taint", f"A node can have one {effect} taint for {key}. Keep one.")


def _is_generated(key: str) -> bool:
    return key in _GENERATED_KEYS or key.startswith("eks-gpu/")
