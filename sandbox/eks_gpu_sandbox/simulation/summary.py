"""What runs in the sandbox's cluster, as plain data."""

import time
from contextlib import suppress
from dataclasses import dataclass

import urllib3

from eks_gpu.core.names import POOL_LABEL
from eks_gpu_sandbox.errors import SandboxError
from eks_gpu_sandbox.kube.api import Api, Object, dig, has_condition, labels_of
from eks_gpu_sandbox.kube.matching import thousandths
from eks_gpu_sandbox.kube.rollout import is_stuck
from eks_gpu_sandbox.monitoring import prometheus
from eks_gpu_sandbox.nodes.fleet import PROBLEM_ANNOTATION, SAMPLE_ANNOTATION
from eks_gpu_sandbox.nodes.node_pools import INSTANCE_TYPE_LABEL
from eks_gpu_sandbox.serving import leader_worker_sets, triton
from eks_gpu_sandbox.serving.inference import Inference, try_inference
from eks_gpu_sandbox.simulation import simulator
from eks_gpu_sandbox.state import HOST, Sandbox


@dataclass(frozen=True)
class Node:
    name: str
    pool: str | None  # None: a system node
    instance_type: str
    slots: dict[str, int]  # by resource, EFA devices included
    problem: str | None  # why the real device plugin or MIG manager would fail here
    is_sample: bool  # its group is set to no nodes


@dataclass(frozen=True)
class TritonPod:
    namespace: str
    name: str
    service: str
    node: str | None
    pool: str | None  # of the node that the scheduler chose
    ready: bool
    http_url: str | None  # None: only simulated
    grpc_address: str | None


@dataclass(frozen=True)
class Summary:
    nodes: list[Node]  # without those that are being drained
    pods: list[TritonPod]
    inferences: list[Inference]  # one for each service that has a real server
    prometheus_url: str
    unfinished: list[str]  # services whose last rollout has not ended


def collect(sandbox: Sandbox, wait: float = 60) -> Summary:
    """Waits up to `wait` seconds for every Triton Deployment to have all of its replicas."""
    api, deadline = Api(sandbox.kubeconfig), time.monotonic() + wait
    simulator.settle(sandbox)
    while time.monotonic() < deadline and not (
        all(map(_is_full, api.find("apps/v1", "Deployment", labels=triton.LABELS)))
        and not leader_worker_sets.unready(api)
    ):
        time.sleep(0.5)
    pods = triton_pods(sandbox)
    inferences = []
    for pod in {pod.service: pod for pod in pods if pod.ready and pod.http_url}.values():
        with suppress(urllib3.exceptions.HTTPError, SandboxError):  # it stopped since the listing
            if found := api.get("v1", "Pod", pod.name, pod.namespace):
                inferences.append(try_inference(pod.service, str(pod.http_url), triton.key_headers(api, found)))
    nodes = [_node(node) for node in api.find("v1", "Node") if not dig(node, "spec.unschedulable")]
    services = api.find("apps/v1", "Deployment", labels=triton.LABELS)
    unfinished = [service["metadata"]["name"] for service in services if is_stuck(service)]
    unfinished += leader_worker_sets.unready(api)
    return Summary(nodes, pods, list(filter(None, inferences)), sandbox.url(prometheus.NAME), unfinished)


def triton_pods(sandbox: Sandbox) -> list[TritonPod]:
    """A terminating pod is left out, as a Service leaves it out."""
    api = Api(sandbox.kubeconfig)
    pools = {node["metadata"]["name"]: labels_of(node).get(POOL_LABEL) for node in api.find("v1", "Node")}
    pods = api.find("v1", "Pod", labels=triton.LABELS)
    return [_pod(pod, pools) for pod in pods if "deletionTimestamp" not in pod["metadata"]]


def _is_full(deployment: Object) -> bool:
    return bool(dig(deployment, "status.availableReplicas", 0) >= deployment["spec"]["replicas"])


def _node(node: Object) -> Node:
    labels, remarks = labels_of(node), dig(node, "metadata.annotations", {})
    slots = {
        name: thousandths(count) // 1000 for name, count in dig(node, "status.allocatable", {}).items() if "/" in name
    }
    name, pool, type_ = node["metadata"]["name"], labels.get(POOL_LABEL), labels.get(INSTANCE_TYPE_LABEL, "")
    return Node(name, pool, type_, slots, remarks.get(PROBLEM_ANNOTATION), SAMPLE_ANNOTATION in remarks)


def _pod(pod: Object, pools: dict[str, str | None]) -> TritonPod:
    node, ports = dig(pod, "spec.nodeName"), triton.local_ports(pod)
    return TritonPod(
        namespace=pod["metadata"]["namespace"],
        name=pod["metadata"]["name"],
        service=triton.service_of(pod),
        node=node,
        pool=pools.get(node),
        ready=has_condition(pod, "Ready"),
        http_url=f"http://{HOST}:{ports['http']}" if ports else None,
        grpc_address=f"{HOST}:{ports['grpc']}" if ports else None,
    )
