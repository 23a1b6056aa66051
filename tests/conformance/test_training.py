"""The real Kueue, Trainer, JobSet and cluster-autoscaler, on the research platform. The last test destroys it."""

import json
import re
import shlex
import subprocess
import time

import pytest
import yaml

from eks_gpu.observability.dashboards.grafana import to_json
from eks_gpu.observability.dashboards.training import TRAINING
from eks_gpu.observability.training import TRAINING_ALERTS
from eks_gpu_sandbox.kube.api import dig, has_condition, labels_of, reference
from eks_gpu_sandbox.monitoring.prometheus import query
from eks_gpu_sandbox.real.catalog import bubblewrap
from tests.conformance.platforms import deployed_example
from tests.support import model_libraries
from tests.support.account import having
from tests.support.cluster import Cluster, eventually
from tests.support.deployment import REPOSITORY
from tests.support.edit_chain import Chain
from tests.support.promql import panel_queries
from tests.support.teams import moved, refusal, workload
from tests.support.training_edits import TRAINING_EDITS, TRAINING_STEPS

pytestmark = pytest.mark.conformance

EXAMPLE = REPOSITORY / "examples/training"
KUEUE = "kueue.x-k8s.io/v1beta2"
RBAC = "rbac.authorization.k8s.io/v1"
GPU = "nvidia.com/gpu"
SMALL = {"limits": {"memory": "64Mi"}}


@pytest.fixture(scope="module")
def research(tmp_path_factory):
    """Each of two teams has two of the four nodes of the pool `train`, and may borrow the others."""
    yield from deployed_example("research", tmp_path_factory, {"install.kserve": None})


@pytest.fixture
def cluster(research):
    def is_idle():
        return not any(pods(cluster, team) or workloads(cluster, team) for team in ("vision", "speech"))

    with Cluster(research.sandbox) as cluster:
        eventually(lambda: not refusal(cluster.api, train_job("probe")), 180)  # the old pods of Kueue have gone
        yield cluster
    eventually(is_idle, 120)


def train_job(name, team="vision", nodes=2, runtime="torch-train", **trainer):
    job = yaml.safe_load((EXAMPLE / "job.yaml").read_text())
    job["metadata"] = {"name": name, "namespace": team}
    job["spec"]["runtimeRef"]["name"] = runtime
    job["spec"]["trainer"] |= {"numNodes": nodes, **trainer}
    return job


def mounting(job, claim):
    pod = {
        "volumes": [{"name": claim, "persistentVolumeClaim": {"claimName": claim}}],
        "containers": [{"name": "node", "volumeMounts": [{"name": claim, "mountPath": f"/{claim}"}]}],
    }
    jobs = {"replicatedJobs": [{"name": "node", "template": {"spec": {"template": {"spec": pod}}}}]}
    job["spec"]["runtimePatches"] = [{"manager": "example.com/me", "trainingRuntimeSpec": {"template": {"spec": jobs}}}]
    return job


def on_train(kind, team, gpus, priority_class="eks-gpu-train"):
    place = {"nodeSelector": {"eks-gpu/pool": "train"}, "priorityClassName": priority_class}
    return moved(workload(kind, {"limits": {GPU: str(gpus)}}, **place), team)


def pods(cluster, team, job=None):
    return cluster.api.find("v1", "Pod", team, labels=f"jobset.sigs.k8s.io/jobset-name={job}" if job else "")


def workloads(cluster, team):
    return cluster.api.find(KUEUE, "Workload", team)


def verdict(cluster, job, kind, status):
    """Waits for this condition of the job's Workload."""

    def found():
        return [
            condition
            for one in workloads(cluster, job["metadata"]["namespace"])
            for condition in dig(one, "status.conditions", [])
            if one["metadata"]["ownerReferences"][0]["name"] == job["metadata"]["name"]
            and (condition["type"], condition["status"]) == (kind, status)
        ]

    return eventually(found, 120)[0]


def running(cluster, job):
    """Waits for all of its pods, and gives them by rank."""

    def whole():
        found = pods(cluster, job["metadata"]["namespace"], job["metadata"]["name"])
        return sum(has_condition(pod, "Ready") for pod in found) == job["spec"]["trainer"]["numNodes"] and found

    return sorted(eventually(whole, 400), key=lambda pod: pod["metadata"]["name"])


def stays_without_pods(cluster, job):
    time.sleep(5)
    assert pods(cluster, job["metadata"]["namespace"], job["metadata"]["name"]) == []


def results(research, command, *arguments):
    return json.loads(research.run("eks-gpu", command, research.stack, "--json", *arguments, check=False).stdout)[
        "results"
    ]


def test_the_example_starts_efa_nodes_and_its_script_trains_with_the_pods_variables(cluster, tmp_path):
    members = running(cluster, cluster.add(yaml.safe_load((EXAMPLE / "job.yaml").read_text())))

    assert len({pod["spec"]["nodeName"] for pod in members}) == 2
    for pod in members:
        (container,) = pod["spec"]["containers"]
        assert labels_of(cluster.node_of(pod))["eks-gpu/fabric"] == "efa"
        assert container["resources"]["limits"] == {GPU: "8", "vpc.amazonaws.com/efa": "32", "hugepages-2Mi": "5Gi"}
        assert "/dev/shm" in [mount["mountPath"] for mount in container["volumeMounts"]]

    first, second = (variables(pod) for pod in members)
    leader = members[0]["spec"]
    assert first["PET_MASTER_ADDR"] == second["PET_MASTER_ADDR"] == f"{leader['hostname']}.{leader['subdomain']}"
    assert cluster.api.get("v1", "Service", leader["subdomain"], "vision")["spec"]["clusterIP"] == "None"
    assert first["PET_NPROC_PER_NODE"] == "auto"  # one for each GPU

    checkpoint = f"--checkpoint={tmp_path / 'spirals.pt'}"
    begun, resumed = (torchrun(members, checkpoint, f"--epochs={epochs}") for epochs in (4, 6))
    assert [line[:4] for line in begun] == [("0", "2", "0", "4"), ("1", "2", "0", "4")]
    assert [line[2:4] for line in resumed] == [("4", "6")] * 2
    # The ranks saw different data, so only an exchange of gradients leaves them with the same weights.
    assert resumed[0][5] == resumed[1][5]
    assert float(resumed[0][4]) > 0.95


def variables(pod):
    def value(entry):
        if "value" in entry:
            return entry["value"]
        section, key = re.fullmatch(r"metadata\.(\w+)\['(.+)'\]", entry["valueFrom"]["fieldRef"]["fieldPath"]).groups()
        return pod["metadata"][section][key]

    return {entry["name"]: value(entry) for entry in pod["spec"]["containers"][0]["env"]}


def torchrun(members, *arguments):
    """Each pod's own command and variables. Loopback stands for the leader's address, and one process for the GPUs."""
    here = {"PET_MASTER_ADDR": "127.0.0.1", "PET_LOCAL_ADDR": "127.0.0.1", "GLOO_SOCKET_IFNAME": "lo"}
    here |= {"PET_NPROC_PER_NODE": "1", "OMP_NUM_THREADS": "1", "PATH": str(model_libraries._python().parent)}

    def command(pod):
        settings = [f"{name}={value}" for name, value in (variables(pod) | here).items()]
        return shlex.join(["env", "-i", *settings, *pod["spec"]["containers"][0]["command"], *arguments])

    leader, worker = map(command, members)
    # torchrun listens on every interface, so the two get a network that has only loopback.
    alone = [bubblewrap(), "--dev-bind", "/", "/", "--unshare-net", "--unshare-pid", "--die-with-parent"]
    script = f"{leader} & {worker} && wait $!"
    result = subprocess.run([*alone, "sh", "-c", script], cwd=EXAMPLE, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stderr[-3000:]
    line = r"rank (\d) of (\d): epochs (\d) to (\d), accuracy (\S+), sum of weights (-?[\d.]+)"
    return sorted(re.findall(line, result.stdout))


def test_a_three_node_job_waits_with_no_pod_while_two_nodes_are_free_and_then_starts_whole(research, cluster):
    def waiting():
        alert = next(alert for alert in TRAINING_ALERTS if alert.name == "TrainingJobsWaiting")
        return {labels["cluster_queue"]: value for labels, value in query(research.sandbox, alert.expression)}

    theirs = cluster.add(train_job("theirs", "speech"))
    running(cluster, theirs)
    large = cluster.add(train_job("large", nodes=3))

    assert "insufficient unused quota" in verdict(cluster, large, "QuotaReserved", "False")["message"]
    eventually(lambda: waiting() == {"vision": 1}, 180)
    eventually(lambda: query(research.sandbox, 'ALERTS{alertname="TrainingJobsWaiting", cluster_queue="vision"}'), 120)
    stays_without_pods(cluster, large)

    cluster.api.delete(theirs)
    assert len({pod["spec"]["nodeName"] for pod in running(cluster, large)}) == 3


def test_a_team_borrows_and_is_preempted_and_the_dashboard_shows_it(research, cluster):
    def shown(title):
        (expression,) = (one["expr"] for panel, one in panel_queries(to_json(TRAINING)) if panel["title"] == title)
        return [value for _, value in query(research.sandbox, expression.replace("$cluster_queue", ".*"))]

    borrower = cluster.add(train_job("borrower", nodes=4))
    running(cluster, borrower)
    eventually(lambda: shown("Borrowed slots") == shown("Borrowed") == [16], 120)

    owner = cluster.add(train_job("owner", "speech"))
    assert verdict(cluster, borrower, "Preempted", "True")["reason"] == "InCohortReclamation"
    running(cluster, owner)
    assert pods(cluster, "vision") == []
    eventually(lambda: shown("Jobs sent back") and shown("Waiting") == [1], 120)
    for panel, target in panel_queries(to_json(TRAINING)):
        expression = target["expr"].replace("$cluster_queue", ".*")
        assert panel["title"] == "Borrowed" or query(research.sandbox, expression), expression

    cluster.api.delete(owner)
    running(cluster, borrower)


@pytest.mark.parametrize("team", ["vision", "speech"])  # only the first has pools that a class must tell apart
def test_a_job_gets_no_pod_while_a_pod_outside_the_queue_holds_part_of_its_quota(research, cluster, team):
    notebook = cluster.add(on_train("Pod", team, 1))
    job = cluster.add(train_job("crowded", team))

    verdict(cluster, job, "Admitted", "True")
    stays_without_pods(cluster, job)
    if team == "vision":
        said = " ".join(one["message"] for one in having(results(research, "verify"), "training", "warning"))
        assert "is admitted and lacks pods" in said
        assert "Kueue does not see mine" in said

    cluster.api.delete(notebook, gracePeriodSeconds=0)
    running(cluster, job)
    eventually(
        lambda: (
            "only a queued job may borrow"
            in refusal(cluster.api, notebook | {"metadata": {"name": "late", "namespace": team}})
        )
    )


@pytest.mark.parametrize("team", ["vision", "speech"])
def test_only_a_queued_job_may_go_beyond_the_teams_own_slots(cluster, team):
    assert refusal(cluster.api, on_train("Pod", team, 16)) == ""
    assert "only a queued job may borrow" in refusal(cluster.api, on_train("Pod", team, 17))
    assert "for the pods of queued jobs" in refusal(cluster.api, on_train("Pod", team, 8, "eks-gpu-train.queued"))


def test_a_teams_plain_jobs_are_queued_too(cluster):
    large = on_train("Job", "speech", 8)
    large["spec"] |= {"parallelism": 5, "completions": 5}
    small = moved(workload("Job", SMALL), "vision")
    try:
        verdict(cluster, cluster.api.apply(large), "QuotaReserved", "False")
        cluster.api.apply(small)
        eventually(lambda: pods(cluster, "vision"))
        assert pods(cluster, "speech") == []
    finally:
        for job in (large, small):
            cluster.api.delete(job, propagationPolicy="Background")


@pytest.mark.parametrize(
    ("job", "said"),
    [
        (train_job("a", "speech", runtime="torch-notebooks"), "has slots for: torch-train"),
        (train_job("a", image=""), "Set trainer.image"),
        (train_job("a", resourcesPerNode={"requests": {"cpu": "64"}}), "Add the pool's resource"),
        (
            train_job("a", runtime="torch-serve-1g.5gb", resourcesPerNode={"limits": {"nvidia.com/mig-1g.5gb": "1"}}),
            "numProcPerNode",
        ),
    ],
)
def test_a_job_that_could_not_work_is_refused(cluster, job, said):
    assert said in refusal(cluster.api, job)


@pytest.mark.parametrize(
    ("runtime", "pool", "resource", "processes"),
    [("torch-serve-3g.20gb", "serve", "nvidia.com/mig-3g.20gb", "1"), ("torch-notebooks", "notebooks", GPU, "auto")],
)
def test_on_a_shared_pool_a_pod_takes_one_slot(cluster, runtime, pool, resource, processes):
    (pod,) = running(cluster, cluster.add(train_job("small", nodes=1, runtime=runtime)))

    assert labels_of(cluster.node_of(pod))["eks-gpu/pool"] == pool
    assert pod["spec"]["containers"][0]["resources"]["limits"] == {resource: "1"}
    assert variables(pod)["PET_NPROC_PER_NODE"] == processes


def test_a_team_makes_jobs_and_sees_its_queue_but_cannot_change_it(cluster):
    def may(verb, what, namespace="vision", name=None):
        resource, _, group = what.partition(".")
        asked = {"verb": verb, "group": group, "resource": resource, "namespace": namespace, "name": name}
        review = {"spec": {"groups": ["eks-gpu:team:vision"], "resourceAttributes": asked}}
        return cluster.api.request("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", review)["status"][
            "allowed"
        ]

    assert may("create", "trainjobs.trainer.kubeflow.org")
    assert may("list", "clustertrainingruntimes.trainer.kubeflow.org", None)
    assert may("get", "clusterqueues.kueue.x-k8s.io", None, "vision")
    assert not may("create", "trainjobs.trainer.kubeflow.org", "speech")
    assert not may("patch", "clusterqueues.kueue.x-k8s.io", None, "vision")
    for what in ("localqueues.kueue.x-k8s.io", "workloads.kueue.x-k8s.io", "jobsets.jobset.x-k8s.io"):
        assert [may(verb, what) for verb in ("list", "create", "patch", "delete")] == [True, False, False, False]


def test_verify_finds_all_in_order(research, cluster):
    found = results(research, "verify")

    assert len(having(found, "training", "ok")) == len(having(found, "training")) == 4
    assert research.preview("--refresh") == {}


def test_with_the_controllers_down_all_but_the_teams_jobs_still_start(research, cluster):
    homes = ("kueue-system", "kubeflow-system")
    controllers = [one for home in homes for one in cluster.api.find("apps/v1", "Deployment", home)]
    job = cluster.add(train_job("steady"))
    before = running(cluster, job)
    outside = moved(workload("Job", SMALL), "default")
    try:
        for one in controllers:
            cluster.api.patch(one, {"spec": {"replicas": 0}}, "scale")
        eventually(lambda: not any(pods(cluster, home) for home in homes), 120)

        for namespace in ("default", "vision"):
            for kind in ("Pod", "Deployment", "StatefulSet"):
                cluster.add(moved(workload(kind, SMALL), namespace))
        cluster.api.apply(outside)

        def ready(namespace):
            return sum(has_condition(pod, "Ready") for pod in pods(cluster, namespace))

        eventually(lambda: (ready("default"), ready("vision")) == (4, 3 + 2), 120)
        assert "failed calling webhook" in refusal(cluster.api, train_job("new"))
        assert [pod["metadata"]["uid"] for pod in running(cluster, job)] == [pod["metadata"]["uid"] for pod in before]
        eventually(lambda: query(research.sandbox, 'ALERTS{alertname="KueueDown"}'), 180)
    finally:
        cluster.api.delete(outside, propagationPolicy="Background")
        for one in controllers:
            cluster.api.patch(one, {"spec": {"replicas": one["spec"]["replicas"]}}, "scale")
        eventually(lambda: not refusal(cluster.api, train_job("probe")), 240)


@pytest.fixture(scope="module")
def chain(research):
    deployed = research.stack_file.read_bytes()
    chain = Chain(research, TRAINING_STEPS)
    research.stack_file.write_bytes(deployed)
    return chain


def crowd(cluster):
    """One job that runs, with a volume, and one that waits."""
    eventually(lambda: not refusal(cluster.api, train_job("probe")), 180)
    job = cluster.api.apply(mounting(train_job("running"), "home"))
    assert "home" in [volume["name"] for volume in running(cluster, job)[0]["spec"]["volumes"]]
    verdict(cluster, cluster.api.apply(train_job("waiting", nodes=4)), "QuotaReserved", "False")


@pytest.mark.parametrize("edit", TRAINING_EDITS.values(), ids=list(TRAINING_EDITS))
def test_an_edit_does_only_what_it_says(research, chain, edit):
    cluster = Cluster(research.sandbox)
    if edit.name == "training-off":
        crowd(cluster)
        with research.edited(edit.keys):
            (warning,) = having(results(research, "doctor"), "training", "warning")
        assert "vision/running, vision/waiting" in warning["message"]
    _, outcome = chain.step_of(edit)

    assert outcome.runs[-1].code == 0, outcome.runs[-1].errors
    assert sorted(outcome.changes) == sorted(outcome.expected(edit))
    assert not outcome.rolls
    if edit.name == "training-off":
        eventually(lambda: not pods(cluster, "vision"), 120)
        definition = reference("apiextensions.k8s.io/v1", "CustomResourceDefinition", "workloads.kueue.x-k8s.io")
        eventually(lambda: not cluster.api.current(definition))


def test_a_destroy_leaves_nothing_stuck_though_a_job_runs(research):
    cluster = Cluster(research.sandbox)
    aggregated = [role for role in cluster.api.find(RBAC, "ClusterRole") if "aggregationRule" in role]
    assert [role.get("rules") or [] for role in aggregated if "kueue" in role["metadata"]["name"]] == [[], []]
    crowd(cluster)
    cluster.api.apply(moved(workload("Job", SMALL), "speech"))
    eventually(lambda: pods(cluster, "speech"))

    research.pulumi("destroy", "--yes", "--skip-preview")

    assert research.resources() == []
    assert research.aws("eks").list_clusters()["clusters"] == []
