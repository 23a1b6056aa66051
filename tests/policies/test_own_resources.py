"""The rules on what the components really declare: they pass for good reasons, and are not blind to it."""

import json
import re
from dataclasses import replace

import pytest

from eks_gpu_policies.config import CONFIG_FILE, load_config
from eks_gpu_policies.evaluation import evaluate
from eks_gpu_policies.resources import ENVIRONMENTS
from eks_gpu_policies.rules import RULES
from tests.support.mocks import ROOT, declare, declare_platform
from tests.support.policy_cases import findings, resources_of

MANUAL = (ROOT / "docs" / "reference" / "policies.md").read_text()
BLOCK = {"capacityBlock": "cr-0123456789abcdef0", "start": "2020-01-01T11:30:00Z", "end": "2999-01-01T11:30:00Z"}
EVERY_FEATURE = {
    "environment": "prod",
    "cluster": {
        "apiAccess": {"private": ["10.0.0.0/8"]},
        "admins": ["arn:aws:iam::210987654321:role/platform"],
        "addons": {"aws-efs-csi-driver": {}, "aws-fsx-csi-driver": {}},
        "teams": {"search": {"roles": ["arn:aws:iam::210987654321:role/search"], "pools": {"whole": 2}}},
    },
    "gpuPools": {
        "whole": {"instanceType": "g6e.12xlarge", "taints": ["team=search:NoExecute"], "capacity": "spot"},
        "mig": {
            "instanceType": "p4d.24xlarge",
            "sharing": {"mode": "mig", "profiles": {"1g.5gb+me": 1}, "replicas": 2},
        },
        "block": {"instanceType": "p5.48xlarge", "fabric": "efa", "zones": ["us-east-1a"], "capacity": BLOCK},
    },
    "triton": {
        "llm": {"pool": "whole", "gpus": 2, "backend": "vllm", "models": "s3://acme-models/llm", "expose": "vpc"},
        "small": {"pool": "mig", "models": "models/example", "replicas": {"max": 2}, "secretEnv": {"TOKEN": "token"}},
    },
    "monitoring": {"gpuProcesses": True, "alerts": {"slack": {"secret": "token"}}},
}


@pytest.fixture(scope="module")
def resources():
    return resources_of(declare_platform(secrets={"token": "https://hooks.invalid/x"}, **EVERY_FEATURE))


def test_a_prod_platform_with_every_feature_passes(resources):
    config = load_config(ROOT / "policies" / CONFIG_FILE)
    assert [violation.message for _, violation in evaluate("test", resources, config)] == []


def test_gpus_are_counted_through_a_capacity_blocks_launch_template(resources):
    [(_, message)] = findings("gpu-limit", *resources, maxGpus=19)
    assert "20 GPUs" in message  # 4 L40S, 8 A100 and 8 H100


def test_time_slicing_on_top_of_mig_is_seen(resources):
    pool, service = findings("gpu-isolation", *resources, pools=["*"], namespaces=["inference"])
    assert all("mig" in message and "time-slicing" in message for _, message in (pool, service))


def test_a_missing_efa_rule_is_seen(resources):
    [(_, message)] = findings("efa-self-rules", *(r for r in resources if r.kind != "vpc.SecurityGroupEgressRule"))
    assert "no egress rule" in message


def test_the_public_subnets_are_known_for_public(resources):
    public = [r.urn for r in resources if r.kind == "ec2.Subnet" and r["tags"]["kubernetes.io/role/elb"].given]
    moved = [
        replace(r, property_dependencies={"subnetIds": public[:1]}) if r.kind == "eks.NodeGroup" else r
        for r in resources
    ]
    assert len(findings("nodes-in-private-subnets", *moved)) == 4  # three pools and the system nodes


def test_the_manual_lists_each_rule_as_it_is():
    rows = dict(re.findall(r"^\| `([a-z0-9-]+)`( †| ) ?\|", MANUAL, re.MULTILINE))
    assert {name: mark == " †" for name, mark in rows.items() if name in RULES} == {
        name: rule.environments != ENVIRONMENTS for name, rule in RULES.items()
    }


def test_the_manuals_program_for_an_existing_cluster_passes():
    section = (ROOT / "docs/reference/library.md").read_text().partition("## On a cluster that you already have")[2]
    program = re.search(r"```python\n(.*?)```", section, re.DOTALL)[1]
    resources = resources_of(declare(lambda: exec(program, {})))
    assert any(resource.kind == "eks.NodeGroup" for resource in resources)
    assert [violation.message for _, violation in evaluate("test", resources, load_config())] == []


def test_the_manuals_configuration_loads(tmp_path):
    [example] = re.findall(r"```json\n(.*?)```", MANUAL, re.DOTALL)
    (tmp_path / CONFIG_FILE).write_text(example)
    assert load_config(tmp_path / CONFIG_FILE)["gpu-limit"].properties == json.loads(example)["gpu-limit"]


@pytest.mark.parametrize(
    "change", [{"command": ["sh"]}, {"image": "busybox:1.37"}, {"namespace": "default"}, {"name": "mine"}]
)
def test_only_nvidias_plugin_as_it_is_may_be_privileged(resources, change):
    (plugin,) = (r for r in resources if r.kind.endswith("DaemonSet") and "layout" in r.name)
    inputs = json.loads(json.dumps(plugin.raw_inputs))
    (
        inputs["metadata"]
        if change.keys() & {"namespace", "name"}
        else inputs["spec"]["template"]["spec"]["containers"][0]
    ).update(change)

    assert findings("no-privileged-workloads", plugin) == []
    assert findings("no-privileged-workloads", replace(plugin, raw_inputs=inputs))
