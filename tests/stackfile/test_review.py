import copy
import json
import re
from importlib.resources import files
from pathlib import Path

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from eks_gpu.stackfile.aws_keys import AWS_KEYS
from eks_gpu.stackfile.engine_config import StackConfig
from eks_gpu.stackfile.review import DERIVED_FROM, review_config
from tests.support.stack_files import CLEAN, HEAD, review, stack_text

ROOT = Path(__file__).parents[2]


def error_paths(root, text):
    return [error.path for error in review(root, text).errors]


def test_model_and_planner_errors_show_together_in_the_order_of_the_file(tmp_path):
    text = (
        HEAD
        + """\
  cluster: {version: "1.29", viewers: [nobody]}
  gpuPools:
    p5: g6.xlarge
    no-mig: {instanceType: g6.xlarge, sharing: {mode: mig, profiles: {1g.5gb: 7}}}
    both:
      instanceType: g6.xlarg
      diskGib: 1
    fine: {instanceType: g6.xlarge}
  triton:
    crowded: {pool: fine, models: s3://acme-models/a, replicas: 9}
    lost: {pool: nowhere, models: s3://acme-models/a}
    bare: {pool: fine}
"""
    )
    assert error_paths(tmp_path, text) == [
        "cluster.viewers.0",
        "cluster.version",
        "gpuPools.p5",
        "gpuPools.no-mig.sharing",
        "gpuPools.both.instanceType",
        "gpuPools.both.diskGib",
        "triton.crowded.replicas",
        "triton.lost.pool",
        "triton.bare.models",
    ]


TEAM = "cluster: {teams: {t: {roles: arn:aws:iam::210987654321:role/t, pools: {p: 4}}}}"
PROD = "cluster: {apiAccess: {public: 52.1.2.0/24}, admins: arn:aws:iam::210987654321:role/a}"
SLICED = stack_text(TEAM, pool="sharing: {mode: mps, replicas: 4}", service="replicas: 4")
MIG = stack_text(pool="sharing: {mode: mig, profiles: {3g.20gb: 1, 4g.20gb: 1}}", service="profile: 3g.20gb")
BLOCK = "capacity: {capacityBlock: cr-0123456789abcdef0, start: 2091-01-05, end: 2091-01-07}, zones: [us-east-1a]"
NEW_TYPE = "hardware: {gpu: L4, gpuCount: 1, gpuMemoryGib: 22, vcpus: 8, memoryGib: 32}"
VPC = "network: {vpcId: vpc-01234567, privateSubnetIds: [subnet-01234567, subnet-01234568]}"
TRAINING = stack_text(TEAM.replace("{p: 4}", "{p: 1}, borrow: true") + "\ninstall: {training: true}")


@pytest.mark.parametrize(
    ("text", "right", "wrong"),
    [
        (TRAINING, "borrow: true", "borrow: 8"),
        (TRAINING, "{p: 1}", "[p]"),
        (TRAINING, "training", "kueue"),
        (SLICED, "sharing", "sharring"),
        (SLICED, "mode: mps", "mode: mpss"),
        (SLICED, "instanceType", "instanceTyp"),
        (SLICED, "gpuPools", "gpupools"),
        (SLICED, "    p:", "    - p:"),
        (MIG.replace("g6.xlarge", "p4d.24xlarge"), "profile:", "profil:"),
        (stack_text(PROD).replace(": dev", ": prod"), "52.1.2.0/24", "everyone"),
        (stack_text(PROD).replace(": dev", ": prod"), "admins", "admin"),
        (stack_text(PROD).replace(": dev", ": prod"), "cluster", "clusters"),
        (stack_text(pool=BLOCK).replace("g6.xlarge", "p5.48xlarge"), "zones", "zone"),
        (stack_text(pool=BLOCK).replace("g6.xlarge", "p5.48xlarge"), "2091-01-07", "later"),
        (stack_text(pool=NEW_TYPE).replace("g6.xlarge", "g9.2xlarge"), "vcpus: 8", "vcpus: many"),
        (stack_text(pool="zones: [eu-west-1a]").replace("us-east-1", "eu-west-1"), "eu-west-1\n", "ireland\n"),
        (stack_text(VPC), "vpc-01234567", "default"),
        (
            stack_text('cluster: {version: "1.37"}', pool='version: "1.37"'),
            'cluster: {version: "1.37',
            'cluster: {version: "x',
        ),
        (stack_text("budget: {monthlyUsd: 1200}", pool="hardware: {hourlyUsd: 0.01}, nodes: 4"), "0.01", "cheap"),
        (stack_text(pool="nodes: 4, maxUnavailable: 3"), "nodes: 4", "nodes: four"),
        (stack_text(pool='version: "1.35", amiRelease: 1.35.2-20261023'), "version", "versoin"),
        (stack_text("network: {cidr: 10.9.0.0/16}\ncluster: {serviceCidr: 10.0.0.0/16}"), "10.9.0.0/16", "large"),
        (stack_text(service="backend: vllm, api: openai"), "vllm", "vlm"),
        (stack_text(service="command: [serve], args: [run, --http-port=1]"), "command", "comand"),
        (stack_text(service="gpus: 4, gpuMemoryGib: 60").replace("g6.xlarge", "g6.12xlarge"), "gpus: 4", "gpus: all"),
    ],
    ids=lambda value: value.strip() if len(value) < 30 else "",
)
def test_a_mistake_has_no_knock_on_errors(tmp_path, text, right, wrong):
    assert error_paths(tmp_path, text) == []
    assert len(error_paths(tmp_path, text.replace(right, wrong))) == 1


def test_an_error_shows_though_its_words_name_the_key_that_could_not_be_read(tmp_path):
    text = stack_text(pool="fabric: efa, zones: [us-east-1a, us-east-1b]").replace("g6.xlarge", "p5.48xlarge")
    assert error_paths(tmp_path, text.replace("us-east-1\n", "virginia\n")) == ["aws:region", "gpuPools.p.zones"]


def test_the_findings_that_wait_for_other_keys_exist():
    planners = "".join(file.read_text() for file in (ROOT / "components/eks_gpu/plan").rglob("*.py"))
    assert [code for code in DERIVED_FROM if f'"{code}"' not in planners] == []


def places(value, path=()):
    yield path
    items = value.items() if isinstance(value, dict) else enumerate(value if isinstance(value, list) else ())
    for key, item in items:
        yield from places(item, (*path, key))


SAMPLES = [yaml.safe_load(text)["config"] for text in (CLEAN, (ROOT / "stacks/Pulumi.prod.yaml").read_text())]
ODD = [None, True, 0, -1, 1.5, 10**30, "", " ", "x", "a.b", "\x1b[2J", "٣", [], [None], [[]], {}, {"": None}, {"x": {}}]


@st.composite
def damaged_configs(draw):
    config = copy.deepcopy(draw(st.sampled_from(SAMPLES)))
    for _ in range(draw(st.integers(1, 3))):
        *parents, key = draw(st.sampled_from(list(places(config))[1:]))
        holder = config
        for parent in parents:
            holder = holder[parent]
        if parents and isinstance(holder, dict) and draw(st.booleans()):
            holder[draw(st.sampled_from(["", "x", "a.b", "pool", "tags", key[:-1]]))] = holder.pop(key)
        else:
            holder[key] = copy.deepcopy(draw(st.sampled_from(ODD)))
    return StackConfig({key: value if isinstance(value, str) else json.dumps(value) for key, value in config.items()})


@settings(max_examples=150)
@given(damaged_configs())
def test_any_damage_gives_a_plan_or_errors_in_plain_words(config):
    result = review_config(config, root=ROOT)
    assert bool(result.plan) != bool(result.errors)
    for finding in result.findings:
        assert not re.search(r"Input should|[Vv]alue error|valid dict|tuple|unreadable|Spec\b", str(finding))


@pytest.mark.parametrize("prefixes", [("eks-gpu", "renamed"), ("renamed", "eks-gpu")])
def test_the_engines_values_may_not_hold_one_key_under_two_prefixes(tmp_path, prefixes):
    pools = json.dumps({"p": {"instanceType": "g6.xlarge"}})
    values = {"aws:region": "us-east-1", "eks-gpu:environment": "dev", **{f"{one}:gpuPools": pools for one in prefixes}}
    (error,) = review_config(StackConfig(values, project="renamed"), root=tmp_path).errors
    assert (error.code, error.path) == ("duplicate-key", "gpuPools")


@pytest.mark.parametrize(("key", "meant"), [("allowedAccountIDs", "allowedAccountIds"), ("profle", "profile")])
def test_a_misspelt_aws_key_gets_a_warning(tmp_path, key, meant):
    (finding,) = review(tmp_path, stack_text(f"aws:{key}: x")).findings
    assert (finding.severity, finding.path, bool(finding.line)) == ("warning", f"aws:{key}", True)
    assert f"`aws:{meant}`" in finding.message


def test_the_aws_keys_are_the_providers():
    source = (files("pulumi_aws") / "config/vars.py").read_text()
    assert set(AWS_KEYS.split()) == set(re.findall(r"__config__\.get\w*\('(\w+)'", source))
