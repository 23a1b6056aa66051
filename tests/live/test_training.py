"""What doctor and verify make of answers that the real controllers seldom give."""

from types import SimpleNamespace

import pytest

from eks_gpu.live.doctor.existing.clashes import check_clashes
from eks_gpu.live.doctor.existing.inhabitants import Inhabitants
from eks_gpu.live.doctor.existing.training import training_clashes
from eks_gpu.live.doctor.training import check_doomed_jobs
from eks_gpu.live.results import Status, UnansweredError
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


def test_a_namespace_that_an_uninstalled_kueue_left_clashes():
    plan, _ = planned(**research(cluster={"existing": "shared", "name": "ours"}))
    api = Api({"/api/v1/namespaces": {"items": [{"metadata": {"name": "kueue-system"}}]}})

    results = check_clashes(Inhabitants(api, has_begun=False), plan)

    assert [one.subject for one in results if one.status is Status.FAILED] == ["namespace kueue-system"]


def test_a_clusters_own_jobset_serves_once_ours_is_turned_off():
    without = {"helmValues": {"kubeflow-trainer": {"jobset": {"install": False}}}}

    assert "install: false" in clashes("jobset")["JobSet"]
    assert clashes("jobset", **without) == {}
    assert "runs none" in clashes(**without)["JobSet"]


def busy(cohort="eks-gpu"):
    """Both teams have a queue. vision runs a plain Job and a TrainJob, and another of its Jobs has ended."""

    def workload(namespace, kind, name, finalizers=("kueue.x-k8s.io/resource-in-use",)):
        owners = [{"kind": kind, "name": name}]
        return {"metadata": {"namespace": namespace, "ownerReferences": owners, "finalizers": finalizers}}

    workloads = [
        workload("vision", "Job", "etl"),
        workload("vision", "Job", "ended", finalizers=()),
        workload("vision", "TrainJob", "spirals"),
        workload("speech", "TrainJob", "words"),
    ]
    queues = [{"metadata": {"name": name}, "spec": {"cohortName": cohort}} for name in ("vision", "speech")]
    jobs = [{"metadata": {"namespace": "vision", "name": "spirals"}}]
    return Api(
        {
            f"{KUEUE}/clusterqueues": {"items": queues},
            f"{KUEUE}/workloads": {"items": workloads},
            "/apis/trainer.kubeflow.org/v1alpha1/trainjobs": {"items": jobs},
        }
    )


def diagnosed(monkeypatch, api, **keys):
    def connect(*_):
        if api is None:
            raise UnansweredError("It does not answer.")
        return api

    monkeypatch.setattr("eks_gpu.live.kube.connection.connect_to_stack", connect)
    plan, _ = planned(**research(**{"teams": {name: team({"train": 8}) for name in ("vision", "speech")}} | keys))
    results = check_doomed_jobs(SimpleNamespace(region="us-east-1", settings=None), plan, cluster="ours")
    return [(one.status, *one.commands) for one in results]


@pytest.mark.parametrize("install", [{"training": False}, {}])
def test_turning_training_off_names_the_jobs_that_block_it_and_those_that_are_lost(monkeypatch, install):
    assert diagnosed(monkeypatch, busy(), install=install) == [
        (Status.FAILED, "kubectl -n vision delete job etl"),
        (Status.WARNING, "kubectl get trainjobs -A"),
    ]


def test_a_team_that_loses_its_last_pool_must_end_its_jobs_first(monkeypatch):
    assert diagnosed(monkeypatch, busy(), teams={"vision": team({}), "speech": team({"train": 8})}) == [
        (Status.FAILED, "kubectl -n vision delete job etl", "kubectl -n vision delete trainjob spirals")
    ]
    assert diagnosed(monkeypatch, busy(), teams={"web": team({}), "speech": team({"train": 8})}) == []


def test_a_stack_without_training_hears_nothing_of_others_queues_or_of_a_closed_api(monkeypatch):
    guest = {"cluster": {"existing": "shared", "name": "ours"}, "teams": {"web": team({"train": 8})}}

    assert diagnosed(monkeypatch, busy("theirs"), install={}) == []
    assert diagnosed(monkeypatch, busy(), install={"training": False}, **guest) == []
    assert diagnosed(monkeypatch, None, install={}) == []
    assert diagnosed(monkeypatch, None, install={"training": False}) == [(Status.UNKNOWN,)]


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
