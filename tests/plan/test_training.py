"""Queues, quotas and runtimes as plain values. tests/conformance/test_training.py has the real controllers."""

import json

import pytest

from eks_gpu.plan.teams.quotas import SlotQuota
from eks_gpu.plan.training.queues import cluster_queue_spec, flavor_spec
from eks_gpu.plan.training.runtimes import plan_runtimes
from tests.support.findings import planned
from tests.support.groups import ACROSS
from tests.support.training import POOLS, research, team

GPU, SLICE = "nvidia.com/gpu", "nvidia.com/mig-1g.5gb"


def plan_of(**keys):
    plan, report = planned(**research(**keys))
    assert plan, report.errors
    return plan


def pod_of(name, **keys):
    (runtime,) = (one for one in plan_runtimes(plan_of(**keys).pools.values()) if one.name == name)
    return runtime.spec["template"]["spec"]["replicatedJobs"][0]["template"]["spec"]["template"]["spec"]


def test_a_queue_has_the_teams_quota_and_only_a_borrower_may_go_beyond():
    def quotas(name):
        (group,) = cluster_queue_spec(plan_of().teams[name])["resourceGroups"]
        assert all([one["name"] for one in each["resources"]] == group["coveredResources"] for each in group["flavors"])
        found = {(flavor["name"], one["name"]): one for flavor in group["flavors"] for one in flavor["resources"]}
        numbers = {key: (int(one["nominalQuota"]), int(one["borrowingLimit"])) for key, one in found.items()}
        return {key: pair for key, pair in numbers.items() if any(pair)}

    assert quotas("vision") == {("train", GPU): (8, 24), ("notebooks", GPU): (4, 0), ("serve", SLICE): (2, 0)}
    assert quotas("speech") == {("train", GPU): (24, 0)}


def test_a_borrowers_quotas_have_room_for_its_jobs_and_hold_its_other_pods_to_its_own():
    quotas = {quota.name: quota for quota in plan_of().teams["vision"].slot_quotas}

    assert quotas["gpu-slots"].slots[GPU] == 32 + 4
    assert quotas["gpu-slots-train"] == SlotQuota(
        "gpu-slots-train", {GPU: 32}, ["eks-gpu-train", "eks-gpu-train.queued"]
    )
    assert quotas["gpu-slots-train.unqueued"] == SlotQuota("gpu-slots-train.unqueued", {GPU: 8}, ["eks-gpu-train"])


def test_with_one_pool_every_pod_without_the_queued_class_counts_as_unqueued():
    plan = plan_of(teams={"a": team({"train": 0}, borrow=True), "b": team({"train": 16})})

    assert plan.teams["a"].slot_quotas == [
        SlotQuota("gpu-slots", {GPU: 16}),
        SlotQuota("gpu-slots-train.unqueued", {GPU: 0}, ["eks-gpu-train.queued"], inverted=True),
    ]


def test_nobody_borrows_more_than_the_nodes_have():
    plan = plan_of(teams={"a": team({"train": 24}, borrow=True), "b": team({"train": 24})})
    assert plan.teams["a"].most("train") == {GPU: 32}


def test_a_pod_on_an_efa_pool_takes_the_whole_node():
    (container,) = pod_of("torch-train")["containers"]
    assert container["resources"]["limits"] == {GPU: "8", "vpc.amazonaws.com/efa": "32", "hugepages-2Mi": "5120Mi"}
    assert GPU not in container["resources"]["requests"]  # a job that lowers the limit would be left with two numbers


def test_a_pod_on_mig_waits_for_the_layout_and_asks_for_one_cpu_at_most():
    pod = pod_of("torch-serve-1g.5gb")
    assert pod["nodeSelector"] == {"eks-gpu/pool": "serve", "nvidia.com/mig.config.state": "success"}
    assert pod["containers"][0]["resources"] == {
        "limits": {SLICE: "1"},
        "requests": {"cpu": "1000m", "memory": "4096Mi"},
    }


def test_a_pod_on_mps_keeps_the_daemons_shared_memory():
    pools = POOLS | {"notebooks": POOLS["notebooks"] | {"sharing": {"mode": "mps", "replicas": 4}}}
    assert "volumes" in pod_of("torch-notebooks")
    assert "volumes" not in pod_of("torch-notebooks", gpuPools=pools)


def test_a_flavor_has_no_tolerations_rather_than_some():
    taints = [{"key": f"example.com/t{number}", "value": "x"} for number in range(8)]
    plan = plan_of(gpuPools=POOLS | {"train": POOLS["train"] | {"taints": taints}})
    assert "tolerations" not in flavor_spec(plan.pools["train"])
    assert len(flavor_spec(plan.pools["serve"])["tolerations"]) == 2


def test_kueue_watches_only_jobs_and_only_those_of_teams_with_a_gpu_pool():
    text = plan_of().addons["kueue"].values()["managerConfig"]["controllerManagerConfigYaml"]
    configuration = json.loads(text)

    assert configuration["managedJobsNamespaceSelector"]["matchExpressions"][0]["values"] == ["speech", "vision"]
    assert not {"pod", "deployment", "statefulset"} & set(configuration["integrations"]["frameworks"])


def test_kueues_two_pods_keep_apart_but_also_start_on_one_node():
    manager = plan_of().addons["kueue"].values()["controllerManager"]
    (spread,) = manager["topologySpreadConstraints"]

    assert manager["replicas"] == 2
    assert (spread["topologyKey"], spread["whenUnsatisfiable"]) == ("kubernetes.io/hostname", "ScheduleAnyway")

    own = {"topologySpreadConstraints": [spread | {"maxSkew": 2}]}
    kueue = plan_of(helmValues={"kueue": {"controllerManager": own}}).addons["kueue"]
    assert kueue.merged(kueue.values())["controllerManager"] == manager | own


TRITON = {"t": {"pool": "train", "models": "s3://models/t"}}
OWN_CONFIGURATION = {"kueue": {"managerConfig": {"controllerManagerConfigYaml": "kind: Configuration"}}}


@pytest.mark.parametrize(
    ("keys", "code", "path"),
    [
        ({"install": {}}, "needs-training", "cluster.teams.vision.borrow"),
        ({"teams": {}}, "no-teams", "install.training"),
        ({"teams": {"a": team({"train": 8}, borrow=True)}}, "nothing-to-borrow", "cluster.teams.a.borrow"),
        ({"teams": {"a": team({"train": 24}), "b": team({"train": 16})}}, "quota-oversold", "gpuPools.train.nodes"),
        ({"triton": TRITON}, "quota-oversold", "gpuPools.train.nodes"),
        ({"teams": {"a": team({"trian": 8}, borrow=True)}}, "unknown-pool", "cluster.teams.a.pools.trian"),
        (
            {"helmValues": OWN_CONFIGURATION},
            "breaks-platform",
            "helmValues.kueue.managerConfig.controllerManagerConfigYaml",
        ),
    ],
)
def test_one_mistake_gives_one_finding(keys, code, path):
    usual = planned(**research())[1].findings
    found = [one for one in planned(**research(**keys))[1].findings if one not in usual]
    assert [(one.code, one.path) for one in found] == [(code, path)]


def test_every_node_of_a_service_counts_against_the_teams_room():
    teams = {"a": team({"train": 12}), "b": team({"train": 12})}
    _, report = planned(**research(teams=teams, triton={"t": TRITON["t"] | ACROSS}))
    (finding,) = (one for one in report.findings if one.code == "quota-oversold")
    assert "24 beside Triton's 16" in finding.message
