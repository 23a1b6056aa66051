"""KServe's runtimes and charts. tests/conformance/test_kserve.py puts them before the real controllers."""

import pytest
import yaml

from eks_gpu.plan.images import stack_images
from tests.support.findings import one_pool, planned
from tests.support.mirror import NO_INTERNET, REGISTRY
from tests.support.mocks import ROOT

KSERVE = {"install": {"kserve": True}}
CHARTS = {"cert-manager", "kserve-crd", "kserve-resources"}
POOLS = {
    "whole": {"instanceType": "g6.12xlarge"},
    "mps": {"instanceType": "g6.2xlarge", "sharing": {"mode": "mps", "replicas": 4}},
    "a100": {"instanceType": "p4d.24xlarge", "sharing": {"mode": "mig", "profiles": {"1g.5gb": 6, "1g.5gb+me": 1}}},
}


@pytest.fixture(scope="module")
def plan():
    plan, report = planned(**KSERVE, gpuPools=POOLS)
    assert [found for found in report.findings if found.path.startswith("install")] == []
    return plan


def container(runtime):
    return runtime.spec()["containers"][0]


def test_a_stack_without_it_gets_nothing():
    plan, _ = planned()
    assert (plan.runtimes, CHARTS & plan.addons.keys()) == ({}, set())


def test_each_kind_of_slot_gets_a_runtime_that_asks_for_one(plan):
    limits = {name: container(runtime)["resources"]["limits"] for name, runtime in plan.runtimes.items()}

    assert {name: [item for item in asked.items() if item[0] != "memory"] for name, asked in limits.items()} == {
        "triton-whole": [("nvidia.com/gpu", "1")],
        "triton-mps": [("nvidia.com/gpu", "1")],
        "triton-a100-1g.5gb": [("nvidia.com/mig-1g.5gb", "1")],
        "triton-a100-1g.5gb.me": [("nvidia.com/mig-1g.5gb.me", "1")],
    }
    assert [runtime.spec()["nodeSelector"]["eks-gpu/pool"] for runtime in plan.runtimes.values()].count("a100") == 2


def test_a_team_can_lower_a_limit_alone(plan):
    """KServe merges key by key, and a request above its limit is invalid."""
    resources = container(plan.runtimes["triton-whole"])["resources"]
    assert not resources["limits"].keys() & resources["requests"].keys()


def test_under_mps_no_volume_hides_the_daemons_shared_memory(plan):
    def has_its_own(name):
        return "/dev/shm" in [mount["mountPath"] for mount in container(plan.runtimes[name])["volumeMounts"]]

    assert (has_its_own("triton-whole"), has_its_own("triton-mps")) == (True, False)


def test_a_pod_drains_and_exits_within_the_default_grace(plan):
    server = container(plan.runtimes["triton-whole"])
    (timeout,) = (int(word.partition("=")[2]) for word in server["args"] if word.startswith("--exit-timeout-secs="))

    assert server["lifecycle"]["preStop"]["sleep"]["seconds"] + timeout < 30


def test_with_no_internet_every_image_comes_from_the_registry():
    plan, _ = planned(**KSERVE, **NO_INTERNET)
    copies = {pull.target for pull in stack_images(plan.spec, plan.pools, plan.services, plan.addons)}
    chart = plan.addons["kserve-resources"]
    values = chart.merged(chart.values())["kserve"]

    named = [container(plan.runtimes["triton-p"])["image"], values["controller"]["rbacProxyImage"]]
    named.append(f"{values['storage']['image']}:{chart.addon.chart.version}")
    assert set(named) <= {image for image in copies if image.startswith(REGISTRY)}


@pytest.mark.parametrize(
    ("keys", "path", "says"),
    [
        (one_pool(instanceType="p3dn.24xlarge"), "install.kserve", "gets no runtime"),
        (one_pool(sharing={"mode": "time-slicing", "replicas": 16}), "install.kserve", "resources.limits.memory"),
        ({"install": {"kserve": True, "certManager": False}}, "install.certManager", "has no cert-manager"),
        (
            {"helmValues": {"kserve-resources": {"kserve": {"controller": {"deploymentMode": "Knative"}}}}},
            "helmValues.kserve-resources.kserve.controller.deploymentMode",
            "no Knative",
        ),
    ],
)
def test_what_would_not_work_is_warned_of(keys, path, says):
    _, report = planned(**KSERVE | keys)
    assert [says in found.message for found in report.warnings if found.path == path] == [True]


def test_the_example_names_a_runtime_and_an_account_of_its_stack():
    folder = ROOT / "examples/kserve"
    config = yaml.safe_load((folder / "Pulumi.kserve.yaml").read_text())["config"]
    predictor = yaml.safe_load((folder / "inference-service.yaml").read_text())["spec"]["predictor"]
    plan, _ = planned(**{key.partition(":")[2]: value for key, value in config.items()})

    runtime, team = plan.runtimes[predictor["model"]["runtime"]], plan.teams["search"]
    assert team.slots[runtime.pool.name][runtime.pod.slot.resource] > 0
    assert team.policies


@pytest.mark.parametrize("is_installed", [False, True])
def test_a_team_may_have_kserves_namespace_unless_kserve_is_installed(is_installed):
    team = {"roles": ["arn:aws:iam::210987654321:role/team"], "pools": {"gpu": 1}}
    _, report = planned(
        cluster={"teams": {"kserve": team}},
        gpuPools={"gpu": {"instanceType": "g6.xlarge"}},
        install={"kserve": is_installed},
    )

    refused = [("cluster.teams.kserve", "reserved-namespace")] if is_installed else []
    assert [(error.path, error.code) for error in report.errors] == refused
