"""`eks-gpu bench` with the real perf_analyzer, against the real Triton of the deployed sandbox."""

import json
import subprocess
import sys

import pytest

from eks_gpu.cli import main
from eks_gpu.live.bench import load_pod
from eks_gpu.live.bench.runs import BenchError, Endpoint
from eks_gpu.live.bench.tools import AIPERF
from eks_gpu.live.kube.connection import connect_with
from eks_gpu_sandbox.serving.triton import local_ports
from tests.support.bench import pasted, reviewed
from tests.support.cluster import eventually

pytestmark = pytest.mark.sandbox


def test_an_ensemble_is_sized_and_check_accepts_the_entry(deployed, capsys, monkeypatch, tmp_path):
    monkeypatch.setattr("os.environ", deployed.sandbox.environment())
    monkeypatch.chdir(deployed.root)
    options = ("--rps=2000", "--p95-ms=60000", "--seconds=1", "--max-concurrency=2", "--json")
    code, said = main(["bench", "sandbox", "embedder", *options]), capsys.readouterr()
    assert code == 0, said
    result = json.loads(said.out)
    assert (result["model"], [point["concurrency"] for point in result["curve"]]) == ("embedder", [1, 2])
    for point in result["curve"]:
        # The scaling query adds up the steps. With the ensemble's own time, it would read twice the server's.
        assert 0.5 < point["inFlight"] / (point["rps"] * point["serverMs"] / 1000) < 1.5
    sizing = result["sizing"]
    assert (sizing["replicas"] - 1) * sizing["podRps"] < 2000 <= sizing["replicas"] * sizing["podRps"]
    assert sizing["podHourlyUsd"] == pytest.approx(0.9776 / 4)  # a g6.2xlarge, shared four ways
    (file := tmp_path / "Pulumi.test.yaml").write_text(deployed.stack_file.read_text())
    review = pasted(file, "embedder", result["entry"])
    assert review.errors == []
    assert review.plan.services["embedder"].scaling.target == sizing["targetInFlight"]


def test_the_load_pod_is_admitted_lands_on_a_system_node_and_is_removed(deployed, monkeypatch):
    api = connect_with(deployed.sandbox.kubeconfig, None)
    target = load_pod.pod_to_test(api, reviewed(deployed.stack_file).plan.services["embedder"])
    triton = Endpoint(f"http://127.0.0.1:{local_ports(target)['http']}")

    def execute_here(api, pod, command, text, seconds):
        done = subprocess.run([sys.executable, "-I", "-S", *command[1:]], input=text, capture_output=True, text=True)
        return done.stdout, done.stderr

    def load_pods():
        return api.pods("inference", {"app.kubernetes.io/name": "bench"})

    with load_pod.load_pod(api, target, AIPERF, None, print) as station:
        (pod,) = load_pods()
        assert api.get(f"/api/v1/nodes/{pod['spec']['nodeName']}")["metadata"]["labels"]["eks-gpu/role"] == "system"
        # The API server takes the request as far as the kubelet, which the sandbox lacks.
        with pytest.raises(BenchError, match="no preferred addresses"):
            station.json(triton, "/v2")
        monkeypatch.setattr(load_pod, "_execute", execute_here)
        assert station.json(triton, "/v2")["name"] == "triton"
    eventually(lambda: not load_pods())
