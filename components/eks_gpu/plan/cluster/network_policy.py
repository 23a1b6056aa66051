"""Whether the VPC CNI enforces NetworkPolicies. It does so only for a stack that asks, since that changes traffic."""

from collections.abc import Mapping

from eks_gpu.core.findings import Report
from eks_gpu.plan.cluster.addon_configuration import CNI
from eks_gpu.spec.cluster import AddonSpec, ClusterSpec
from eks_gpu.spec.platform import PlatformSpec

SWITCH = "enableNetworkPolicy"


def relies_on_policies(spec: PlatformSpec) -> bool:
    return bool(spec.cluster.network_policy or _restricted(spec))


def check_network_policy(spec: PlatformSpec, report: Report) -> None:
    if spec.cluster.network_policy is False:
        for name, key in _restricted(spec):
            effect = "enforce this" if key == "allowFrom" else "close vLLM's own ports, which let a caller run code"
            report.at("triton", name, key).error(
                "policy-unenforced",
                f"With `cluster.networkPolicy: false` nothing would {effect}. Set that to true, or remove `{key}`.",
            )
    elif spec.cluster.teams and _own_switch(spec.cluster) == "true" and not relies_on_policies(spec):
        report.at("cluster", "addons", CNI, "configuration", SWITCH).warn(
            "alertmanager-open",
            "Policies are enforced, but none keeps teams from Alertmanager. Write `cluster.networkPolicy: true` in"
            " place of this.",
        )


def enforcing_addons(spec: ClusterSpec, report: Report, *, is_needed: bool) -> Mapping[str, AddonSpec]:
    """`cluster.addons`, with the CNI's switch where that is wanted. `report` is at `cluster`."""
    theirs, at_switch = _own_switch(spec), report.at("addons", CNI, "configuration", SWITCH)
    if spec.network_policy is False and theirs == "true":
        at_switch.error("conflicting-keys", "`cluster.networkPolicy` is false. Remove one of the two.")
    if not (spec.network_policy or is_needed):
        return spec.addons
    if theirs not in (None, "true"):
        at_switch.error(
            "policy-unenforced", '`cluster.networkPolicy`, `allowFrom` and `nodes` need this to be "true". Remove it.'
        )
    cni = spec.addons.get(CNI) or AddonSpec()
    return {**spec.addons, CNI: cni.model_copy(update={"configuration": {**cni.configuration, SWITCH: "true"}})}


def _restricted(spec: PlatformSpec) -> list[tuple[str, str]]:
    return [(name, service.policy_key) for name, service in spec.triton.items() if service.policy_key]


def _own_switch(spec: ClusterSpec) -> object:
    return spec.addons[CNI].configuration.get(SWITCH) if CNI in spec.addons else None
