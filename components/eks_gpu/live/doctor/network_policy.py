"""Whether NetworkPolicies are enforced where the stack relies on them, and what `pulumi up` does to that."""

from collections.abc import Iterator

import yaml

from eks_gpu.live.doctor.way_in import connect
from eks_gpu.live.kube.enforcers import other_enforcer, vpc_cni_enforces
from eks_gpu.live.results import Check, Result, UnansweredError
from eks_gpu.live.session import Aws, unless_absent
from eks_gpu.plan.cluster.addon_configuration import CNI
from eks_gpu.plan.cluster.network_policy import SWITCH, relies_on_policies
from eks_gpu.plan.platform import PlatformPlan

_LIST = "kubectl get networkpolicies --all-namespaces"


def check_network_policy(aws: Aws, plan: PlatformPlan, *, cluster: str, is_ours: bool = True) -> Iterator[Result]:
    """For a cluster that is running. The stack sets the CNI only of one that `is_ours`."""
    check = Check("policies", cluster)
    if is_ours:
        yield from check.attempt(_coming_change(aws, check, plan))
    elif relies_on_policies(plan.spec):
        yield from check.attempt(_enforcement(aws, check))


def _enforcement(aws: Aws, check: Check) -> Iterator[Result]:
    """The check's subject is the cluster's name."""
    if _addon_enforces(aws, check.subject):
        yield check.ok(f"The add-on {CNI} enforces NetworkPolicies.")
        return
    try:
        api = connect(aws, check.subject)
        enforcer = "The VPC CNI" if vpc_cni_enforces(api) else other_enforcer(api)
    except UnansweredError as error:
        yield check.warning(
            f"No EKS add-on enforces NetworkPolicies, and the cluster could not be asked what else does. {error}"
            " Unless something does, `allowFrom` keeps nobody out."
        )
        return
    if enforcer:
        yield check.ok(f"{enforcer} is there to enforce NetworkPolicies.")
    else:
        yield check.failed(
            "Nothing enforces NetworkPolicies, so the stack's would keep nobody out. Have the cluster's owner add"
            f' `{SWITCH}: "true"` to the configuration of {CNI}. These take effect then too:',
            _LIST,
        )


def _coming_change(aws: Aws, check: Check, plan: PlatformPlan) -> Iterator[Result]:
    is_wanted = any(addon.name == CNI and addon.configuration.get(SWITCH) == "true" for addon in plan.cluster.addons)
    is_on = _addon_enforces(aws, check.subject)
    if is_wanted and is_on:
        yield check.ok(f"The add-on {CNI} enforces NetworkPolicies.")
    elif is_wanted:
        yield check.warning("`pulumi up` turns enforcement on, also for the policies that are there already:", _LIST)
    elif is_on:
        yield check.warning(
            "`pulumi up` turns enforcement off. A NetworkPolicy that is left can then no longer be deleted, and may"
            " go on blocking. Keep it on with `cluster.networkPolicy: true`, or first delete all of these:",
            _LIST,
        )


def _addon_enforces(aws: Aws, cluster: str) -> bool:
    answer = unless_absent(
        "ResourceNotFoundException", aws, "eks", "describe_addon", clusterName=cluster, addonName=CNI
    )
    try:
        values = yaml.safe_load(answer.get("addon", {}).get("configurationValues") or "")  # EKS takes JSON and YAML
    except yaml.YAMLError:
        return False
    return isinstance(values, dict) and values.get(SWITCH) in ("true", True)
