"""Which Kubernetes versions a cluster and its pools may run."""

from datetime import date

from eks_gpu.core.findings import Report
from eks_gpu.core.versions import DEFAULT_KUBERNETES, GPU_OPERATOR, GPU_OPERATOR_KUBERNETES, KUBERNETES
from eks_gpu.spec.pool import PoolSpec

_MAX_KUBELET_SKEW = 3


def check_cluster_version(version: str, report: Report, today: date) -> bool:
    """Says whether the version is billed as extended support."""
    release = KUBERNETES.get(version)
    if release is None:
        cause = "is newer than this eks-gpu knows" if version > max(KUBERNETES) else "can no longer be created on EKS"
        report.error(
            "kubernetes-version",
            f"Kubernetes {version} {cause}. Use {min(KUBERNETES)} to {max(KUBERNETES)}."
            f' The default is "{DEFAULT_KUBERNETES}".',
        )
        return False
    extended = today >= release.standard_support_ends
    # Never an error for a known version: the calendar must not stop a running cluster's next `up`.
    if extended:
        report.warn(
            "extended-support",
            f"Kubernetes {version} is in extended support, at six times the cluster fee, and EKS upgrades it for you"
            f" from {release.extended_support_ends}. Move to a newer version, one minor at a time.",
        )
    if version > GPU_OPERATOR_KUBERNETES:
        report.warn(
            "operator-support",
            f"NVIDIA supports GPU Operator {GPU_OPERATOR.version} up to Kubernetes {GPU_OPERATOR_KUBERNETES}."
            " Stay there if you rely on that support.",
        )
    return extended


def check_pool_version(spec: PoolSpec, report: Report, cluster_version: str | None) -> None:
    version = spec.version or cluster_version
    if version and spec.ami_release and not spec.ami_release.startswith(f"{version}."):
        report.at("amiRelease").error(
            "ami-release",
            f"{spec.ami_release} is not an image for the pool's Kubernetes {version}. Use a {version} release, or hold"
            " the pool back with `version`.",
        )
    if not (spec.version and cluster_version):
        return
    behind = _minor(cluster_version) - _minor(spec.version)
    if not 0 <= behind <= _MAX_KUBELET_SKEW:
        report.at("version").error(
            "version-skew",
            f"Nodes may be up to {_MAX_KUBELET_SKEW} minor versions behind the cluster ({cluster_version}) and never"
            " ahead. Change `version`, or remove it to follow the cluster.",
        )
    elif behind and not spec.uses_karpenter:
        report.at("version").warn(
            "pool-held-back",
            f"EKS creates node groups at the cluster's version only. This pool can stay at {spec.version}, but remove"
            " `version` before you add it to a cluster or make an edit that replaces it. Remove it, too, in an `up`"
            " before the cluster's next upgrade, which EKS may refuse while a pool is behind.",
        )


def _minor(version: str) -> int:
    return int(version.partition(".")[2])
