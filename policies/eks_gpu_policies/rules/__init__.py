"""Every rule, by name. Waivers and configuration files refer to these names, so they never change.

To add a rule, put it in its file's `RULES` and in docs/reference/policies.md. Give it a passing and a failing case in
tests/policies/test_rules.py, and a violation in tests/support/policy_project.py.
"""

from eks_gpu_policies.rule import Rule
from eks_gpu_policies.rules import (
    access,
    cluster,
    cost,
    efa,
    exposure,
    gpu,
    iam,
    network,
    rbac,
    secrets,
    software,
    storage,
)

RULES: dict[str, Rule] = {
    rule.name: rule
    for topic in (cluster, network, storage, iam, rbac, exposure, access, secrets, software, gpu, efa, cost)
    for rule in topic.RULES
}
