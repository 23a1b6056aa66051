"""Refuses to uninstall Karpenter under pools that still need it."""

from eks_gpu.core.findings import Report
from eks_gpu.resources.found_cluster import own_state
from eks_gpu.spec.platform import PlatformSpec


def guard_karpenter(name: str, spec: PlatformSpec, report: Report) -> None:
    """`name` is that of the `Karpenter` component, and `report` is at the top of the file."""
    pools = [pool for pool, one in {**spec.gpu_pools, **spec.cpu_pools}.items() if one.uses_karpenter]
    if spec.install.karpenter or not pools:
        return
    if any(urn.endswith(f"$kubernetes:helm.sh/v3:Release::{name}-crd") for urn in own_state()):
        report.at("install", "karpenter").error(
            "karpenter-in-use",
            "This would uninstall the stack's Karpenter with its CRDs, and nothing would be left to end the instances"
            f" of {', '.join(pools)}. Remove this key. To move to a Karpenter of your own, first run `pulumi up` with"
            " no pool that has `provisioner: karpenter`.",
        )
