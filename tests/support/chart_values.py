"""A stack that installs every chart, with a user's values for one of them."""

from tests.support.findings import planned

PROMETHEUS = "kube-prometheus-stack"

EVERY_CHART = {
    "cluster": {
        "name": "ours",
        "version": "1.35",
        "teams": {"lab": {"roles": ["arn:aws:iam::210987654321:role/lab"], "pools": {"efa": 1}}},
    },
    "install": {"kserve": True, "training": True},
    "gpuPools": {
        "mps": {"instanceType": "g6.2xlarge", "nodes": 2, "sharing": {"mode": "mps", "replicas": 2}},
        "mig": {"instanceType": "p4d.24xlarge", "sharing": {"mode": "mig", "profiles": {"1g.5gb": 7}}},
        "efa": {"instanceType": "g6.8xlarge", "fabric": "efa", "zones": ["us-east-1a"], "nodes": {"max": 4}},
        "elastic": {"instanceType": "g6.xlarge", "provisioner": "karpenter"},
    },
    "triton": {
        "s": {"pool": "mps", "models": "s3://acme-models/s", "replicas": {"max": 2}, "expose": "vpc"},
        "across": {"pool": "efa", "models": "s3://acme-models/across", "backend": "vllm", "nodes": 2},
    },
    "monitoring": {"alerts": {"slack": "slackUrl", "heartbeat": "heartbeatUrl"}},
}
NO_TEAMS = {"cluster": {}, "install": {}}  # a team brings a route of its own


def nested(path, value):
    """A tuple's steps may hold dots."""
    for step in reversed(path.split(".") if isinstance(path, str) else path):
        value = {step: value}
    return value


def with_values(chart, values, **keys):
    """The chart's plan, or None if the stack is refused, and the findings about its values."""
    plan, report = planned(**(EVERY_CHART | keys), helmValues={chart: values})
    return plan and plan.addons.get(chart), [found for found in report.findings if found.path.startswith("helmValues")]


def merged(chart, values, **keys):
    plan, _ = with_values(chart, values, **keys)
    return plan.merged(plan.values())
