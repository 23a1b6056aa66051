"""What Karpenter's kwok provider needs around it: instance types, a class of its own kind, and a kubelet."""

import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from eks_gpu_sandbox.helm import crds
from eks_gpu_sandbox.kube.api import Api, ApiError, Object, dig, labels_of, reference
from eks_gpu_sandbox.nodes import node_pools
from eks_gpu_sandbox.nodes.device_plugins import DevicePlugins
from eks_gpu_sandbox.nodes.fleet import SimulatedNode, simulate
from eks_gpu_sandbox.real import kwok_types
from eks_gpu_sandbox.real.kwok_admission import KWOK_CLASS, KWOK_GROUP, KWOK_NODE_LABEL, Admission
from eks_gpu_sandbox.state import Sandbox

_CLASS = (f"{KWOK_GROUP}/v1alpha1", KWOK_CLASS)
_RBAC = "rbac.authorization.k8s.io"
_NOT_READY = "node.kubernetes.io/not-ready"


def types_file(sandbox: Sandbox) -> Path:
    """Karpenter reads it when it starts."""
    return sandbox.path("karpenter", "instance-types.json")


class Kwok:
    def __init__(self, sandbox: Sandbox, api: Api, on_change: Callable[[], None]) -> None:
        self._sandbox, self._api, self._on_change = sandbox, api, on_change
        self._live: dict[str, Object] = {}
        self._written: dict[str, Object] = {}
        self.is_prepared = False

    def prepare(self, pod: Object) -> None:
        """Before Karpenter's pod starts."""
        if not self.is_prepared:
            subnets = self._sandbox.aws("ec2").describe_subnets()["Subnets"]
            zones = sorted({subnet["AvailabilityZone"] for subnet in subnets if not subnet["DefaultForAz"]})
            types = kwok_types.instance_types(zones)
            types_file(self._sandbox).write_text(json.dumps(types))
            crds.install(self._api, [crds.permissive(KWOK_GROUP, "v1alpha1", KWOK_CLASS)])
            Admission(self._sandbox, self._api, types, self._on_change).start()
            text = "kwok's, of the catalog's types, with made-up spot prices and no reservations"
            self._sandbox.note("simulated", "Karpenter's instances", text)
            self._sandbox.note(
                "simulated", "EC2NodeClass", "taken on trust; each NodePool gets a KWOKNodeClass instead"
            )
            self.is_prepared = True
        self._grant(pod["metadata"]["namespace"], pod["spec"]["serviceAccountName"])

    def nodes(self, plugins: DevicePlugins, describe: node_pools.Describe, version: str | None) -> list[SimulatedNode]:
        """Those that Karpenter has started, as their machines would report them."""
        classes = {item["metadata"]["name"]: item for item in self._api.find(*node_pools.NODE_CLASS)}
        self._mirror(set(classes))
        self._live = {node["metadata"]["name"]: node for node in self._api.find("v1", "Node", labels=KWOK_NODE_LABEL)}
        return [
            simulate(node_pools.of_claim(claim, node_class, describe, version), 0, plugins, name=name)
            for name, claim in self._claims()
            if (node_class := classes.get(claim["spec"]["nodeClassRef"]["name"]))
        ]

    def report(self, nodes: list[SimulatedNode]) -> None:
        """Karpenter owns each Node's taints and its life, so these are patches that cannot bring one back."""
        self._written = {name: manifest for name, manifest in self._written.items() if name in self._live}
        for node in nodes:
            live = self._live[node.name]
            identity = {"name": node.name, "uid": live["metadata"]["uid"]}
            with suppress(ApiError):  # it has gone or changed, and the next pass sees how
                if self._written.get(node.name) != node.manifest:
                    bare = {"apiVersion": "v1", "kind": "Node", "metadata": identity}
                    self._api.apply(bare | {"status": node.manifest["status"]}, "status")
                    live = self._api.apply(bare | {"metadata": node.manifest["metadata"] | identity})
                    self._written[node.name] = node.manifest
                taints = dig(live, "spec.taints", [])
                if (kept := [taint for taint in taints if taint["key"] != _NOT_READY]) != taints:
                    unchanged = {"resourceVersion": live["metadata"]["resourceVersion"]}
                    self._api.patch(live, {"metadata": unchanged, "spec": {"taints": kept}})

    def _claims(self) -> Iterator[tuple[str, Object]]:
        for claim in self._api.find(*node_pools.NODE_CLAIM):
            name = dig(claim, "status.providerID", "").removeprefix("kwok://")
            if name in self._live and node_pools.INSTANCE_TYPE_LABEL in labels_of(claim):
                yield name, claim

    def _mirror(self, names: set[str]) -> None:
        present = {item["metadata"]["name"] for item in self._api.find(*_CLASS)}
        for name in names - present:
            self._api.apply(reference(*_CLASS, name) | {"spec": {}})
        for name in present - names:
            self._api.delete(reference(*_CLASS, name))
        node_pools.accept(self._api, _CLASS, node_pools.NODE_CLASS)

    def _grant(self, namespace: str, account: str) -> None:
        """Beyond the chart's RBAC, kwok reads its own classes, and makes Nodes in the kubelet's place."""
        name = "sandbox-kwok"
        rules = [
            {"apiGroups": [KWOK_GROUP], "resources": ["kwoknodeclasses"], "verbs": ["get", "list", "watch"]},
            {"apiGroups": [""], "resources": ["nodes"], "verbs": ["create"]},
        ]
        self._api.apply(reference(f"{_RBAC}/v1", "ClusterRole", name) | {"rules": rules})
        self._api.apply(
            reference(f"{_RBAC}/v1", "ClusterRoleBinding", name)
            | {
                "roleRef": {"apiGroup": _RBAC, "kind": "ClusterRole", "name": name},
                "subjects": [{"kind": "ServiceAccount", "name": account, "namespace": namespace}],
            }
        )
