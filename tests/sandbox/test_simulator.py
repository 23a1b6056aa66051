"""Simulated nodes follow their node groups, and a Triton pod behaves as it would under a kubelet."""

import threading
import time

import pytest
import urllib3

from eks_gpu.live.kube.triton_pods import why_simulated
from eks_gpu_sandbox.errors import SandboxError
from eks_gpu_sandbox.kube.api import dig, has_condition, reference
from eks_gpu_sandbox.kube.rollout import await_rollout
from eks_gpu_sandbox.serving.inference import call, try_inference
from eks_gpu_sandbox.simulation import simulator, summary
from tests.support.cluster import Cluster, eventually

pytestmark = pytest.mark.sandbox

PRE_STOP_SECONDS = 3
CONFIG = """
backend: "python"
max_batch_size: 8
input [{ name: "IN", data_type: TYPE_INT32, dims: [3] }]
output [{ name: "OUT", data_type: TYPE_INT32, dims: [3] }]
instance_group [{ kind: KIND_CPU }]
"""
MODEL = """
import os
import triton_python_backend_utils as backend

class TritonPythonModel:
    def initialize(self, arguments):
        self.factor = int(os.environ["FACTOR"])

    def execute(self, requests):
        tensors = [backend.get_input_tensor_by_name(request, "IN").as_numpy() for request in requests]
        return [backend.InferenceResponse([backend.Tensor("OUT", tensor * self.factor)]) for tensor in tensors]
"""


@pytest.fixture
def cluster(deployed):
    with Cluster(deployed.sandbox) as cluster:
        yield cluster


@pytest.fixture
def group(deployed, cluster):
    """An empty group of at most three nodes, each with one whole GPU."""
    eks, model = deployed.aws("eks"), deployed.node_groups()[0]
    place = {"clusterName": model["clusterName"], "nodegroupName": "extra"}
    eks.create_nodegroup(
        **place,
        subnets=model["subnets"],
        nodeRole=model["nodeRole"],
        instanceTypes=["g6.xlarge"],
        scalingConfig={"minSize": 0, "maxSize": 3, "desiredSize": 0},
        labels={"eks-gpu/pool": "extra"},
        taints=[{"key": "nvidia.com/gpu", "value": "true", "effect": "NO_SCHEDULE"}],
    )
    simulator.settle(cluster.sandbox)
    yield place
    cluster.clear()
    if "extra" in eks.list_nodegroups(clusterName=place["clusterName"])["nodegroups"]:
        eks.delete_nodegroup(**place)
    eventually(lambda: simulator.settle(cluster.sandbox) or not cluster.nodes("extra"))


@pytest.fixture
def bucket(deployed):
    s3 = deployed.aws("s3")
    files = {"times/scale/config.pbtxt": CONFIG, "times/scale/1/model.py": MODEL, "onnx/net/1/model.onnx": ""}
    s3.create_bucket(Bucket="kubelet")
    for key, text in files.items():
        s3.put_object(Bucket="kubelet", Key=key, Body=text)
    yield "s3://kubelet"
    for key in files:
        s3.delete_object(Bucket="kubelet", Key=key)
    s3.delete_bucket(Bucket="kubelet")


def service(models, *, replicas=1, factor="3", image="tritonserver:26.10-py3"):
    labels = {"app.kubernetes.io/name": "triton", "app.kubernetes.io/instance": "trial"}
    container = {
        "name": "triton",
        "image": image,
        "args": ["tritonserver", "--model-repository=$(MODELS)", "--http-port=9000", "--log-info=false"],
        "env": [{"name": "MODELS", "value": models}, {"name": "FACTOR", "value": factor}],
        "ports": [{"name": "web", "containerPort": 9000}],
        "resources": {"limits": {"nvidia.com/gpu": "1"}},
        "readinessProbe": {"httpGet": {"port": "web", "path": "/v2/models/scale/ready"}},
        "lifecycle": {"preStop": {"sleep": {"seconds": PRE_STOP_SECONDS}}},
        "terminationMessagePolicy": "FallbackToLogsOnError",
    }
    pod = {
        "metadata": {"labels": labels},
        "spec": {"nodeSelector": {"eks-gpu/pool": "extra"}, "containers": [container]},
    }
    spec = {"replicas": replicas, "selector": {"matchLabels": labels}, "template": pod}
    return reference("apps/v1", "Deployment", "trial", "default") | {"spec": spec}


def roll_out(cluster, deployment):
    await_rollout(cluster.api, cluster.add(deployment), 90, threading.Event())
    return [pod for pod in summary.triton_pods(cluster.sandbox) if pod.service == "trial"]


def answers(pod):
    try:
        return call(f"{pod.http_url}/v2/health/ready").status == 200
    except urllib3.exceptions.HTTPError:
        return False


def test_a_node_follows_its_group_from_creation_to_removal(deployed, cluster, group):
    [node] = cluster.nodes("extra")
    # nodeadm on 4 cores and 16 GiB with 58 pod addresses: 80 millicores, 255 + 11 * 58 MiB, and 100 MiB for eviction.
    expected = {"cpu": "3920m", "memory": f"{16384 - 893 - 100}Mi", "pods": "58", "nvidia.com/gpu": "1"}
    assert expected.items() <= node["status"]["allocatable"].items()
    [pod], pending = cluster.schedule(2, {"nvidia.com/gpu": "1"}, nodeSelector={"eks-gpu/pool": "extra"})
    eventually(lambda: has_condition(cluster.api.current(pod), "Ready"))

    deployed.aws("eks").update_nodegroup_config(**group, labels={"addOrUpdateLabels": {"tier": "gold"}})
    simulator.settle(cluster.sandbox)
    simulator.settle(cluster.sandbox)
    assert [node["metadata"]["labels"]["tier"] for node in cluster.nodes("extra")] == ["gold"]
    assert "nodeName" not in cluster.api.current(pending[0])["spec"], "only Triton's pods get new nodes"

    deployed.aws("eks").delete_nodegroup(**group)
    eventually(lambda: simulator.settle(cluster.sandbox) or not cluster.nodes("extra"))
    assert cluster.api.current(pod) is None


def test_pending_triton_pods_get_as_many_nodes_as_they_need_up_to_the_maximum(deployed, cluster, group):
    llm = {"models": "s3://nowhere/llm", "image": "tritonserver:26.07-vllm-python-py3"}

    pods = roll_out(cluster, service(**llm, replicas=2))
    assert [(pod.ready, pod.http_url) for pod in pods] == [(True, None)] * 2
    assert len(cluster.nodes("extra")) == 2
    assert any("LLM" in note.text for note in cluster.sandbox.notes() if note.subject == "Triton trial")

    deployment = cluster.add(service(**llm, replicas=5))
    eventually(lambda: dig(cluster.api.current(deployment), "status.readyReplicas") == 3)
    simulator.settle(cluster.sandbox)
    assert deployed.aws("eks").describe_nodegroup(**group)["nodegroup"]["scalingConfig"]["desiredSize"] == 3


def test_a_model_that_the_cpu_build_cannot_load_is_simulated_and_says_so(cluster, bucket, group):
    [pod] = roll_out(cluster, service(f"{bucket}/onnx"))

    assert (pod.ready, pod.http_url) == (True, None)
    assert any("model.onnx" in note.text for note in cluster.sandbox.notes() if note.subject == "Triton trial")
    assert "model.onnx" in why_simulated(cluster.api.get("v1", "Pod", pod.name))


def test_a_pod_serves_from_its_own_settings_reports_a_crash_and_drains(cluster, bucket, group):
    [pod] = roll_out(cluster, service(f"{bucket}/times", factor="3"))
    assert pod.http_url
    assert try_inference("trial", pod.http_url).answer["outputs"][0]["data"] == [3, 6, 9]

    with pytest.raises(SandboxError, match=r"(?s)exited with status 1.*invalid literal for int.*'three'"):
        roll_out(cluster, service(f"{bucket}/times", factor="three"))

    assert answers(pod), "the old pod outlives its broken successor"

    deleted_at = time.monotonic()
    cluster.api.delete(service(""))
    eventually(lambda: not answers(pod))
    assert time.monotonic() - deleted_at >= PRE_STOP_SECONDS
    eventually(lambda: cluster.api.get("v1", "Pod", pod.name) is None)
