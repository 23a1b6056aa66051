"""What doctor and verify make of answers that the real controllers seldom give."""

import pytest

from eks_gpu.live.doctor.existing.training import training_clashes
from eks_gpu.live.doctor.existing.workloads import Inhabitants
from eks_gpu.live.doctor.training import doomed_jobs
from eks_gpu.live.results import Status
from eks_gpu.live.verify.training import check_training
from eks_gpu.plan.training.queues import cluster_queue_spec
from tests.support.findings import planned
from tests.support.training import research, team

KUEUE = "/apis/kueue.x-k8s.io/v1beta2"
CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"


class Api:
    def __init__(self, objects):
        self.find = objects.get

    def get(self, path):
        return self.find(path) or {"items": []}


def clashes(*programs, crds=(), **keys):
    plan, _ = planned(**research(cluster={"existing": "shared", "name": "ours"}, **keys))
    deployments = [
        {
            "metadata": {"name": program, "namespace": "theirs"},
            "spec": {"template": {"spec": {"containers": [{"image": f"example.com/{program}:v1"}]}}},
        }
        for program in programs
    ]
    api = Api({"/apis/apps/v1/deployments": {"items": deployments}} | {f"{CRDS}/{name}": {"spec": {}} for name in crds})
    return {one.subject: one.message for one in training_clashes(Inhabitants(api, has_begun=False), plan)}


def test_a_cluster_has_room_for_one_kueue_and_one_trainer():
    assert clashes() == {}
    assert clashes("kueue", "trainer-controller-manager").keys() == {"kueue", "kubeflow-trainer"}
    assert "without its controller" in clashes(crds=["clusterqueues.kueue.x-k8s.io"])["kueue"]


def test_a_clusters_own_jobset_serves_once_ours_is_turned_off():
    without = {"helmValues": {"kubeflow-trainer": {"jobset": {"install": False}}}}

    assert "install: false" in clashes("jobset")["JobSet"]
    assert clashes("jobset", **without) == {}
    assert "runs none" in clashes(**without)["JobSet"]


@pytest.mark.parametrize(("cohort", "commands"), [("eks-gpu", ["kubectl -n vision delete job etl"]), ("theirs", [])])
def test_a_plain_job_in_our_queue_must_end_before_training_goes(cohort, commands):
    owned = {"namespace": "vision", "ownerReferences": [{"kind": "Job", "name": "etl"}]}
    workloads = [{"metadata": owned | {"finalizers": ["kueue.x-k8s.io/resource-in-use"]}}, {"metadata": owned}]
    queues = [{"spec": {"cohortName": cohort}}]
    api = Api({f"{KUEUE}/clusterqueues": {"items": queues}, f"{KUEUE}/workloads": {"items": workloads}})

    assert [command for result in doomed_jobs(api) for command in result.commands] == commands


def test_verify_names_a_stopped_kueue_a_missing_runtime_and_an_edited_or_inactive_queue():
    plan, _ = planned(**research(teams={name: team({"train": 8}) for name in ("edited", "stopped", "gone")}))
    edited, stopped = (cluster_queue_spec(plan.teams[name]) for name in ("edited", "stopped"))
    edited["resourceGroups"][0]["flavors"][0]["resources"][0]["nominalQuota"] = "32"
    inactive = {"conditions": [{"type": "Active", "status": "False", "message": "It is stopped."}]}
    objects = {
        "/apis/apps/v1/namespaces/kueue-system/deployments/kueue-controller-manager": {"status": {}},
        f"{KUEUE}/clusterqueues/edited": {"spec": edited},
        f"{KUEUE}/clusterqueues/stopped": {"spec": stopped, "status": inactive},
        **{f"{KUEUE}/namespaces/{name}/localqueues/default": {} for name in plan.teams},
    }
    failed = {one.subject: one.message for one in check_training(Api(objects), plan) if one.status is Status.FAILED}

    said = {
        "Kueue": "No pod",
        "runtimes": "torch-train",
        "edited": "other quotas",
        "stopped": "is stopped",
        "gone": "no queue",
    }
    assert failed.keys() == said.keys()
    assert all(words in failed[subject] for subject, words in said.items())
