"""The order, the protection and the outputs of a platform with training."""

from itertools import pairwise

import pulumi
import pytest

from eks_gpu.program.reference import TrainingReference
from tests.support.mocks import declare, declare_platform, named, the, waits_for
from tests.support.stacks import shipped
from tests.support.training import research


@pytest.fixture(scope="module")
def platform():
    keys = research(cluster={"deletionProtection": True}, storage={"home": {"type": "efs", "teams": ["vision"]}})
    keys |= {"install": {"training": True, "monitoring": False}, "monitoring": {"labels": {"release": "theirs"}}}
    return declare_platform(**keys)


def test_jobs_go_before_their_volumes_namespaces_and_queues_and_kueue_goes_last(platform):
    chain = [
        the(platform, "Release", "trainer"),
        the(platform, "PersistentVolumeClaim", "home"),
        the(platform, "Namespace", "vision"),
        the(platform, "ClusterQueue", "vision"),
        the(platform, "ResourceFlavor", "training-train"),
        the(platform, "Release", "kueue"),
    ]
    for later, earlier in pairwise(chain):
        assert earlier.urn in waits_for(platform, later), (later.name, earlier.name)


def test_kueue_starts_anew_once_trainers_crds_are_there(platform):
    patch = the(platform, "DeploymentPatch", "kueue")

    assert patch.inputs["spec"]["template"]["metadata"]["annotations"]
    assert the(platform, "Release", "trainer").urn in waits_for(platform, patch)
    assert patch.urn in waits_for(platform, the(platform, "RoleBinding", "training-vision"))


def test_kueues_aggregated_roles_have_no_parts_whose_deletion_would_bring_them_back(platform):
    patches = named(platform, "ClusterRolePatch")

    assert {one.inputs["metadata"]["name"] for one in patches} == {"kueue-batch-admin-role", "kueue-batch-user-role"}
    for patch in patches:
        assert "rbac.kueue.x-k8s.io" not in repr(patch.inputs["aggregationRule"]["clusterRoleSelectors"])
        assert patch.options.get("retainOnDelete")


def test_deletion_protection_keeps_the_release_that_holds_every_job(platform):
    assert [one.name for one in named(platform, "Release") if one.options.get("protect")] == ["test-trainer"]


def test_a_users_own_prometheus_finds_the_monitor_and_the_alerts(platform):
    for kind in ("ServiceMonitor", "PrometheusRule"):
        metadata = the(platform, kind, "training").inputs["metadata"]
        assert (metadata["namespace"], metadata["labels"]) == ("eks-gpu-monitoring", {"release": "theirs"})


def test_the_outputs_name_what_exists_and_what_each_team_may_use(platform):
    training = platform.outputs["training"]

    assert set(training["runtimes"]) == {
        one.inputs["metadata"]["name"] for one in named(platform, "ClusterTrainingRuntime")
    }
    assert set(training["queues"]) == {"vision", "speech"}
    assert training["queues"]["vision"] == {
        "localQueue": "default",
        "clusterQueue": "vision",
        "runtimes": ["torch-train", "torch-notebooks", "torch-serve-1g.5gb"],
        "mayBorrow": {"train": {"nvidia.com/gpu": 24}},
    }


def read(outputs, ask):
    def program():
        pulumi.export("it", ask(TrainingReference("prod", pulumi.Output.from_input(outputs))))

    return declare(program).outputs["it"]


def test_another_stack_asks_by_pool_and_team(platform):
    found = read(
        platform.outputs, lambda it: [it.runtime("train"), it.runtime("serve", profile="3g.20gb"), it.queue("speech")]
    )
    assert found == ["torch-train", "torch-serve-3g.20gb", "default"]


@pytest.mark.parametrize(
    ("ask", "said"),
    [
        (lambda it: it.runtime("trian"), "It has: notebooks, serve, train"),
        (lambda it: it.runtime("serve"), "Pass one of these"),
        (lambda it: it.runtime("train", profile="1g.5gb"), "Leave `profile` out"),
        (lambda it: it.queue("web"), "It has: speech, vision"),
    ],
)
def test_a_wrong_name_is_answered_with_the_right_ones(platform, ask, said):
    with pytest.raises(pulumi.RunError, match=said):
        read(platform.outputs, ask)


def test_a_stack_without_training_has_nothing_of_it():
    plain = shipped("sandbox")

    assert [
        one.name for one in plain.resources if "queue" in str(one.inputs.get("metadata")) or "training" in one.name
    ] == []
    with pytest.raises(pulumi.RunError, match="has no training"):
        read(plain.outputs, lambda it: it.runtime("train"))
