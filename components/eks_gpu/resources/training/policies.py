"""An admission policy of training's, and its binding."""

from typing import Any

import pulumi
from pulumi_kubernetes.admissionregistration import v1 as admission

from eks_gpu.core.names import NAMESPACE_LABEL
from eks_gpu.plan.training.admission import Policy


def enforce(name: str, policy: Policy, opts: pulumi.ResourceOptions) -> pulumi.Resource:
    rule: admission.NamedRuleWithOperationsArgsDict = {
        "api_groups": [policy.group],
        "api_versions": ["*"],
        "operations": list(policy.operations),
        "resources": [policy.resource],
    }
    made = admission.ValidatingAdmissionPolicy(
        name,
        metadata={"name": policy.name},
        spec={
            "failure_policy": "Fail",
            "param_kind": {"api_version": "v1", "kind": "ResourceQuota"} if policy.quotas else None,
            "match_constraints": {"resource_rules": [rule]},
            "match_conditions": [{"name": "applies", "expression": policy.applies}],
            "variables": [{"name": key, "expression": text} for key, text in policy.variables.items()] or None,
            "validations": [{"expression": text, "message": message} for text, message in policy.rules],
        },
        opts=opts,
    )
    quotas: Any = policy.quotas and {**policy.quotas, "parameter_not_found_action": "Allow"}
    teams: Any = {"key": NAMESPACE_LABEL, "operator": "In", "values": sorted(policy.namespaces)}
    return admission.ValidatingAdmissionPolicyBinding(
        name,
        metadata={"name": policy.name},
        spec={
            "policy_name": policy.name,
            "param_ref": quotas,
            "validation_actions": ["Deny"],
            "match_resources": {"namespace_selector": {"match_expressions": [teams]}},
        },
        opts=pulumi.ResourceOptions.merge(opts, pulumi.ResourceOptions(depends_on=[made])),
    )
