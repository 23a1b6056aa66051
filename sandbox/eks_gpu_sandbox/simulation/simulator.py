"""One daemon in the place of EKS's nodes, their kubelets, the autoscalers and the operators."""

import logging
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler

import urllib3

from eks_gpu_sandbox import peers, processes
from eks_gpu_sandbox.helm import releases
from eks_gpu_sandbox.kube import cloud_controllers
from eks_gpu_sandbox.kube.api import Api, Object, labels_of
from eks_gpu_sandbox.kube.watching import Watched
from eks_gpu_sandbox.monitoring import prometheus
from eks_gpu_sandbox.monitoring.dcgm_series import DcgmExporter
from eks_gpu_sandbox.monitoring.state_series import kube_state_metrics
from eks_gpu_sandbox.nodes import node_pools
from eks_gpu_sandbox.nodes.device_plugins import DevicePlugins
from eks_gpu_sandbox.nodes.fleet import Fleet, SimulatedNode, simulate
from eks_gpu_sandbox.nodes.node_groups import NodeGroup, NodeGroups
from eks_gpu_sandbox.nodes.operators import Operators
from eks_gpu_sandbox.real import catalog
from eks_gpu_sandbox.real.gpu_nodes import GpuNodes
from eks_gpu_sandbox.real.kwok import Kwok
from eks_gpu_sandbox.real.network import Network
from eks_gpu_sandbox.real.pod import RealPod
from eks_gpu_sandbox.serving import leader_worker_sets, triton
from eks_gpu_sandbox.simulation import autoscalers
from eks_gpu_sandbox.simulation.kubelet import Kubelet, triton_limit
from eks_gpu_sandbox.state import HOST, Sandbox

NAME = "simulator"

# Kubernetes says when something changes. AWS has to be asked.
_POLL_SECONDS = 10
_PAUSE_SECONDS = 1
_WATCHED = ("Pod", "Service", "ConfigMap", "Secret", "PersistentVolumeClaim")

_STAND_INS = {
    "GPU slots": (catalog.DEVICE_PLUGIN, "worked out from the device plugin's configuration"),
    "Node autoscaling": (catalog.AUTOSCALER, "nodes are added for Triton's pending pods; a pool of 0 nodes shows 1"),
    "Pod autoscaling": (catalog.KEDA, "replicas stay at their minimum"),
    "kube-state-metrics' series": (catalog.STATE_METRICS, "made from the cluster's objects"),
}

log = logging.getLogger(NAME)


def start(sandbox: Sandbox) -> None:
    """Needs the control plane and the AWS API. Starts Prometheus too."""
    triton_limit()  # refuses a bad setting here, where the user sees it
    processes.spawn(sandbox, NAME, [sys.executable, "-m", __name__])
    if not catalog.is_real(sandbox, catalog.PROMETHEUS_OPERATOR):
        prometheus.start(sandbox)
    processes.wait_until(sandbox, NAME, processes.listening(sandbox.port(NAME)))
    for subject, (part, text) in _STAND_INS.items():
        if not catalog.is_real(sandbox, part):
            sandbox.note("simulated", subject, text)
    if not peers.can_tell():
        sandbox.note(
            "simulated", "Access control", "none for AWS and Prometheus: this kernel does not say who connects"
        )
    sandbox.note("simulated", "Nodes", "made from the node groups, with no machine")
    sandbox.note("simulated", "dcgm-exporter's series", "the GPU figures are made up")


def settle(sandbox: Sandbox) -> None:
    """Brings the nodes and Prometheus's configuration up to date now, rather than within a few seconds."""
    try:
        status = urllib3.request("POST", f"{sandbox.url(NAME)}/settle", timeout=120, retries=False).status
    except urllib3.exceptions.HTTPError as error:
        raise processes.failure(sandbox, NAME, "does not answer") from error
    if status != 200:
        raise processes.failure(sandbox, NAME, "could not read the cluster")


class Simulator:
    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox, self._api = sandbox, Api(sandbox.kubeconfig)
        self._real = set(sandbox.recall("real", ()))
        self._changed, self._stepping = threading.Event(), threading.Lock()
        self._watched = {kind: Watched(self._api, kind) for kind in _WATCHED}
        self._groups = NodeGroups(sandbox, with_instances=catalog.AUTOSCALER in self._real)
        self._fleet, self._gpu_nodes = Fleet(self._api), GpuNodes(sandbox, self._changed.set)
        self._kwok = Kwok(sandbox, self._api, self._changed.set)
        self._node_pool_sizes: dict[str, int] = {}
        self._kubelet, self._dcgm = Kubelet(sandbox, self._api, self._real_pod), DcgmExporter()
        self._operators = Operators(self._api, charts_are_installed=catalog.KUBERNETES_PLUGIN in self._real)
        self._nodes: list[SimulatedNode] = []
        self._releases: dict[str, Object] = {}

    @property
    def _pods(self) -> list[Object]:
        return self._watched["Pod"].items

    def start(self) -> None:
        network = Network(self._sandbox, self._watched["Pod"], self._watched["Service"], self._series_of)
        network.start()
        if catalog.PROMETHEUS_OPERATOR in self._real:
            network.publish(prometheus.NAME, *self._sandbox.recall("prometheus-service"))
        else:
            prometheus.publish(self._sandbox)
        for watched in self._watched.values():
            watched.start(self._on_change)

    def run(self) -> None:
        # The real autoscaler resizes a group without a word to the cluster.
        poll_seconds = 3 if catalog.AUTOSCALER in self._real else _POLL_SECONDS
        while True:
            self._changed.clear()
            self.step()
            time.sleep(_PAUSE_SECONDS)
            self._changed.wait(0 if self._fleet.draining_since else poll_seconds)

    def step(self) -> bool:
        try:
            with self._stepping:
                self._releases = releases.installed(self._api)
                self._releases |= releases.installed_by_helm(self._watched["Secret"].items)
                self._update_nodes()
                self._play_controllers()
        except Exception:
            log.exception("This pass failed. The next one starts afresh.")
            return False
        return True

    def metrics(self, path: str) -> str | None:
        if path == "/kube-state-metrics":
            return kube_state_metrics(self._api, self._releases, self._pods)
        node = next((node for node in self._nodes if path == f"/dcgm/{node.name}"), None)
        return self._dcgm.scrape(node, self._pods) if node else None

    def _series_of(self, pod: Object) -> str | None:
        if labels_of(pod).get("app") == "nvidia-dcgm-exporter":
            return self.metrics(f"/dcgm/{pod['spec']['nodeName']}")
        is_state = labels_of(pod).get("app.kubernetes.io/name") == catalog.STATE_METRICS
        return self.metrics("/kube-state-metrics") if is_state and catalog.STATE_METRICS not in self._real else None

    def _update_nodes(self) -> None:
        plugins, groups = DevicePlugins.read(self._api, self._releases), self._groups.read()
        version = next((group.described.get("version") for group in groups), None)
        groups += self._node_pools(version)
        nodes = [simulate(group, index, plugins) for group in groups for index in group.numbered_instances]
        launched = self._kwok.nodes(plugins, self._groups.describe, version) if self._kwok.is_prepared else []
        self._nodes = self._gpu_nodes.observed([*nodes, *launched], self._pods)
        self._fleet.reconcile(self._nodes[: len(nodes)], self._pods)
        self._kwok.report(self._nodes[len(nodes) :])
        self._kubelet.start_held_back(self._pods)
        for name, size in autoscalers.needed_sizes([node for node in nodes if self._grows(node)], self._pods).items():
            if isinstance(group := next(group for group in groups if group.name == name), node_pools.NodePool):
                self._node_pool_sizes[name] = size
            else:
                self._groups.resize(group, size)
            self._changed.set()

    def _node_pools(self, version: str | None) -> list[NodeGroup]:
        """Where Karpenter does not run, its pools are treated as managed groups that start empty."""
        if "karpenter" not in self._releases or catalog.KARPENTER in self._real:
            return []
        text = "not run: each NodePool shows 1 node of its first type, and grows for Triton's pending pods"
        self._sandbox.note("simulated", catalog.KARPENTER, text)
        node_pools.accept(self._api, node_pools.NODE_CLASS, node_pools.NODE_OVERLAY, node_pools.NODE_POOL)
        return [*node_pools.stood_in_for(self._api, self._groups.describe, self._node_pool_sizes, version)]

    def _grows(self, node: SimulatedNode) -> bool:
        has_stand_in = "cluster-autoscaler" in self._releases and catalog.AUTOSCALER not in self._real
        return has_stand_in or isinstance(node.group, node_pools.NodePool)

    def _play_controllers(self) -> None:
        if catalog.GPU_OPERATOR not in self._real:
            self._operators.reconcile(self._releases)
        if "lws" in self._releases and catalog.LEADER_WORKER_SET not in self._real:
            leader_worker_sets.stand_in_for_the_controller(self._sandbox, self._api)
        if catalog.KEDA not in self._real:
            autoscalers.stand_in_for_keda(self._api)
        if catalog.PROMETHEUS_OPERATOR not in self._real:
            prometheus.configure(self._sandbox, self._api, self._releases, self._nodes, self._pods)
        if catalog.KUBERNETES_PLUGIN in self._real:
            cloud_controllers.provide_volumes(self._api, self._watched["PersistentVolumeClaim"].items)
        if catalog.KUBERNETES_PLUGIN in self._real and catalog.LOAD_BALANCER not in self._real:
            for item in (*self._watched["Service"].items, *self._api.find("networking.k8s.io/v1", "Ingress")):
                cloud_controllers.name_load_balancer(self._sandbox, self._api, item)

    def _real_pod(self, pod: Object) -> RealPod | None:
        image = catalog.image_for(self._sandbox, pod["spec"]["containers"][0])
        assert image is not None
        host = self._gpu_nodes.host(pod["spec"]["nodeName"]) if image.part == catalog.DEVICE_PLUGIN else None
        if image.part == catalog.DEVICE_PLUGIN and host is None:
            return None
        if image.part == catalog.KARPENTER:
            self._kwok.prepare(pod)
        self._sandbox.note("real", image.part, catalog.summary_of(image.part))
        namespace = pod["metadata"]["namespace"]
        return RealPod(self._sandbox, self._api, pod, lambda kind, name: self._watched[kind].get(namespace, name), host)

    def _on_change(self, event: str, item: Object) -> None:
        if item["kind"] == "Pod":
            self._kubelet.handle(event, item)
        is_ours = triton.is_triton(item) if item["kind"] == "Pod" else releases.RECORD_LABEL in labels_of(item)
        if is_ours or (catalog.KUBERNETES_PLUGIN in self._real and item["kind"] != "ConfigMap"):
            self._changed.set()


def _serve(simulator: Simulator, port: int) -> None:
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            text = simulator.metrics(self.path)
            self._answer(404 if text is None else 200, text or "")

        def do_POST(self) -> None:
            self._answer(200 if simulator.step() else 500, "")

        def log_message(self, format: str, *args: object) -> None:
            """Scrapes would fill the log."""

        def _answer(self, status: int, text: str) -> None:
            self.send_response(status)
            self.send_header("Content-Type", "text/plain; version=0.0.4")
            self.end_headers()
            self.wfile.write(text.encode())

    threading.Thread(target=peers.OwnUserServer((HOST, port), Handler).serve_forever, daemon=True).start()


def main() -> None:
    logging.basicConfig(format="%(asctime)s %(message)s")
    sandbox = Sandbox.current()
    for name in processes.names(sandbox):
        if name.startswith(("triton", "pod-")):  # an earlier simulator's; this one starts its own
            processes.stop(sandbox, name, grace=5)
    simulator = Simulator(sandbox)
    simulator.start()
    _serve(simulator, sandbox.port(NAME))
    simulator.run()


if __name__ == "__main__":
    main()
