"""`doctor` and `verify` on the deployed sandbox, with faults put in on purpose."""

import io
import json
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import pytest

from eks_gpu.cli import main
from eks_gpu.live.kube.triton_pods import SIMULATED_ANNOTATION
from eks_gpu_sandbox.kube.api import Api, reference
from eks_gpu_sandbox.simulation import simulator
from tests.support.account import fake_aws_cli, having, run_json
from tests.support.cluster import eventually
from tests.support.deployment import EKS_GPU

pytestmark = pytest.mark.sandbox


@pytest.fixture
def api(deployed):
    return Api(deployed.sandbox.kubeconfig)


@pytest.fixture
def cli(deployed, capsys, monkeypatch):
    """Runs a command in this process, with the environment that `eks-gpu sandbox run` gives."""
    monkeypatch.setattr("os.environ", deployed.sandbox.environment())
    monkeypatch.chdir(deployed.root)
    return lambda command, *options: run_json(capsys, command, "sandbox", *options)


def failures(results):
    return {(one["check"], one["subject"]): one["message"] for one in results if one["status"] == "failed"}


def node_of(api, pool):
    return api.find("v1", "Node", labels=f"eks-gpu/pool={pool}")[0] | {"apiVersion": "v1", "kind": "Node"}


def pods(api, labels):
    return [pod | {"apiVersion": "v1", "kind": "Pod"} for pod in api.find("v1", "Pod", labels=labels)]


@contextmanager
def fault(api, item, path, value):
    """Sets one field, and puts it back. The simulator writes only what it has changed itself, so the fault holds."""

    def write(value):
        for key in reversed(path):
            value = {key: value}
        api.patch(item, value, "status" if path[0] == "status" else "")

    before = item
    for key in path:
        before = before[key]
    write(value)
    try:
        yield
    finally:
        write(before)


def test_verify_passes_on_what_was_deployed(deployed, cli):
    simulator.settle(deployed.sandbox)
    eventually(lambda: all(one["status"] == "ok" for one in cli("verify") if one["check"] != "policy"))  # no CNI here
    said = deployed.run("eks-gpu", "verify", "sandbox").stdout
    for fact in ("16 x nvidia.com/gpu", "32 x nvidia.com/mig-1g.5gb", "32 EFA devices", "triton embedder: 1 of 1"):
        assert fact in said


def test_verify_finds_each_fault_and_nothing_else(api, cli):
    eventually(lambda: not failures(cli("verify")))
    sliced, mig, efa, mps = (node_of(api, pool) for pool in ("notebooks", "llm", "train", "embed"))
    (daemon,) = pods(api, "app=nvidia-device-plugin-mps-control-daemon")
    system = api.find("v1", "Node", labels="eks-gpu/role=system")[0] | {"apiVersion": "v1", "kind": "Node"}
    (triton,) = pods(api, "app.kubernetes.io/instance=embedder")
    down = [{"type": "Ready", "status": "False", "message": "on purpose"}]
    with ExitStack() as faults:
        for item, path, value in [
            (sliced, ("status", "allocatable", "nvidia.com/gpu"), "12"),
            (mig, ("metadata", "labels", "nvidia.com/mig.config.state"), "failed"),
            (efa, ("status", "allocatable", "vpc.amazonaws.com/efa"), "31"),
            (system, ("status", "conditions"), down),
            (daemon, ("status", "conditions"), down),
            (triton, ("status", "conditions"), down),
        ]:
            faults.enter_context(fault(api, item, path, value))
        found = failures(cli("verify"))
    expected = {
        ("slots", sliced["metadata"]["name"]): "offers 12 x nvidia.com/gpu, and the plan is 16",
        ("mig", mig["metadata"]["name"]): "state is failed",
        ("efa", efa["metadata"]["name"]): "offers 31 EFA devices, and the plan is 32",
        ("nodes", "system"): "on purpose",
        ("operators", mps["metadata"]["name"]): daemon["metadata"]["name"],
        ("triton", "embedder"): "0 of 1 pods ready",
    }
    assert found.keys() == expected.keys()
    assert {key: words for key, words in expected.items() if words not in found[key]} == {}


def test_verify_does_not_hold_a_cordoned_node_to_the_plan(api, cli):
    node = node_of(api, "train")
    node["spec"]["unschedulable"] = None
    with (
        fault(api, node, ("spec", "unschedulable"), True),
        fault(api, node, ("status", "allocatable", "nvidia.com/gpu"), "1"),
    ):
        results = cli("verify")
    assert [one["status"] for one in results if one["subject"] == node["metadata"]["name"]] == ["warning"]


def test_verify_finds_a_triton_that_prometheus_does_not_scrape(deployed, api, cli):
    monitor = api.get("monitoring.coreos.com/v1", "ServiceMonitor", "embedder", "inference")
    try:
        with fault(api, monitor, ("spec", "selector", "matchLabels", "app.kubernetes.io/instance"), "nothing"):
            simulator.settle(deployed.sandbox)
            found = eventually(lambda: failures(cli("verify")))
    finally:
        simulator.settle(deployed.sandbox)
    assert list(found) == [("prometheus", "triton embedder")]


def test_verify_says_of_a_simulated_triton_that_it_was_not_checked(api, cli):
    (triton,) = pods(api, "app.kubernetes.io/instance=embedder")
    triton["metadata"]["annotations"][SIMULATED_ANNOTATION] = None
    with fault(api, triton, ("metadata", "annotations", SIMULATED_ANNOTATION), "LLM backends need a GPU"):
        results = [one for one in cli("verify") if "embedder" in one["subject"]]
    assert [one["status"] for one in results] == ["not checked"] * 2
    assert "LLM backends need a GPU" in results[0]["message"]


def test_verify_on_a_stack_file_that_is_ahead_of_the_cluster(deployed, cli, monkeypatch):
    monkeypatch.delenv("EKS_GPU_PROMETHEUS_URL")  # the sandbox has no Service for the proxy to find
    edits = {
        "gpuPools.idle": {"instanceType": "g6.xlarge"},
        "gpuPools.wanted": {"instanceType": "g6.xlarge", "nodes": 1},
        "gpuPools.notebooks": None,
        "triton.second": {"pool": "embed", "models": "models/example"},
    }
    with deployed.edited(edits):
        results = cli("verify")
    assert [one["subject"] for one in having(results, "nodes", "not checked")] == ["pool idle"]
    assert failures(results).keys() == {
        ("nodes", "pool wanted"),
        ("nodes", "pool notebooks"),
        ("triton", "second"),
        ("prometheus", "server"),
    }


def nccl_objects(api):
    labels = "app.kubernetes.io/name=nccl-test"
    return [*api.find("batch/v1", "Job", labels=labels), *api.find("v1", "Service", labels=labels), *pods(api, labels)]


def end_job(api, code, log):
    """The kubelet's part. The real Job controller draws the conclusion."""

    def running():
        return [pod for pod in pods(api, "app.kubernetes.io/name=nccl-test") if pod["status"]["phase"] == "Running"]

    container = {"name": "nccl", "image": "", "imageID": "", "ready": False, "restartCount": 0}
    container["state"] = {"terminated": {"exitCode": code, "message": log}}
    status = {"phase": "Failed" if code else "Succeeded", "containerStatuses": [container]}
    try:
        # In turn, on the pool's one node. A pod that ends while it is being bound keeps its place in the scheduler.
        for _ in range(1 if code else 2):
            api.patch(eventually(running)[0], {"status": status}, "status")
    except BaseException:
        api.delete(reference("batch/v1", "Job", "nccl-train", "default"))  # or `verify` would wait for its deadline
        raise


@pytest.mark.parametrize(
    ("code", "log", "status", "words"),
    [
        (0, "# Avg bus bandwidth    : 123.4\nPASSED: the all-reduce ran over EFA.\n", "ok", "123.4"),
        (1, "noise\nFAILED: NCCL fell back to TCP instead of EFA.\n", "failed", "fell back to TCP"),
    ],
)
def test_nccl_shows_the_verdict_and_cleans_up(api, cli, monkeypatch, code, log, status, words):
    monkeypatch.setattr("sys.stdin", io.StringIO("y\n"))
    with ThreadPoolExecutor() as kubelet:
        ending = kubelet.submit(end_job, api, code, log)
        (result,) = having(cli("verify", "--nccl"), "nccl")
        ending.result()
    assert result["status"] == status
    assert words in result["message"]
    eventually(lambda: not nccl_objects(api))


@pytest.mark.parametrize(("answer", "status"), [("n\n", "not checked"), ("", "failed")])
def test_nccl_says_the_cost_and_starts_nothing_unasked(cli, capsys, monkeypatch, answer, status):
    monkeypatch.setattr("sys.stdin", io.StringIO(answer))
    monkeypatch.setattr("eks_gpu.cli.verify.run_nccl", None)
    main(["verify", "sandbox", "--nccl", "--json"])
    out, err = capsys.readouterr()
    assert "2 p5.48xlarge nodes, at $" in err
    assert having(json.loads(out)["results"], "nccl")[0]["status"] == status


def test_nccl_leaves_another_run_alone_and_cleans_up_when_stopped(deployed, api, cli):
    command = [*EKS_GPU, "verify", "sandbox", "--nccl", "--yes"]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=deployed.root, env=deployed.sandbox.environment(), **quiet) as first:
        try:
            eventually(lambda: len(nccl_objects(api)) == 4)
            assert "Another run" in having(cli("verify", "--nccl", "--yes"), "nccl", "failed")[0]["message"]
            assert len(nccl_objects(api)) == 4
        finally:
            first.send_signal(signal.SIGTERM)
        assert "Traceback" not in first.communicate(timeout=60)[1]
    assert first.returncode
    eventually(lambda: not nccl_objects(api))


def test_doctor_on_what_was_deployed(deployed, cli, tmp_path, monkeypatch):
    fake_aws_cli(tmp_path, monkeypatch)
    results = cli("doctor")
    assert failures(results) == {}
    assert len([one for one in having(results, "edit", "ok") if "stays" in one["message"]]) == 5
    (empty,) = [one["subject"] for one in having(results, "edit") if "set to 0 nodes" in one["message"]]
    (sample,) = [line.split() for line in deployed.summary.splitlines() if "set to 0 nodes" in line]
    assert empty == f"pool {sample[1]}"
    assert {one["subject"] for one in having(results, "rebalancing", "warning")} >= {"pool embed", "pool notebooks"}
    edits = {"gpuPools.llm.sharing.profiles": {"1g.5gb": 7}, "gpuPools.llm.nodes.min": 0, "gpuPools.train.nodes.min": 1}
    with deployed.edited(edits | {"cluster.addons": {"vpc-cni": {}}}):
        results = cli("doctor")
    assert failures(results).keys() == {("edit", "pool llm"), ("edit", "pool train")}
    assert [one["status"] for one in having(results, "addon")] == ["not checked"]  # the sandbox has no schemas
    assert [one["subject"] for one in having(results, "pods", "warning")] == ["pool llm"]


def test_doctor_knows_every_tagged_resource_by_the_id_in_the_state(deployed, cli, tmp_path):
    resources, file = deployed.resources(), tmp_path / "state.json"

    def unrecorded(kept):
        file.write_text(json.dumps({"deployment": {"resources": kept}}))
        return [one["details"] for one in having(cli("doctor", "--state", file), "unrecorded", "failed")]

    assert unrecorded(resources) == []
    tagged = {
        (resource["type"], resource["id"])
        for resource in resources
        if "eks-gpu:cluster" in (resource.get("inputs", {}).get("tags") or {})
        and not resource["type"].endswith(":PlacementGroup")  # moto has none
    }
    assert tagged - {(found["type"], found["id"]) for found in unrecorded([])} == set()
