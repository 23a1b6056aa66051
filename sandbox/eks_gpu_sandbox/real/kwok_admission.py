"""An admission webhook for the three places where Karpenter's kwok provider differs from its AWS provider."""

import base64
import json
import ssl
import threading
from collections.abc import Callable, Mapping
from http.server import BaseHTTPRequestHandler

from eks_gpu_sandbox import peers
from eks_gpu_sandbox.certificates import authority, issue
from eks_gpu_sandbox.kube.api import Api, Object, dig, has_condition, labels_of, reference
from eks_gpu_sandbox.kube.matching import selects
from eks_gpu_sandbox.nodes.node_pools import INSTANCE_TYPE_LABEL, NODE_OVERLAY
from eks_gpu_sandbox.state import HOST, Sandbox

KWOK_GROUP, KWOK_CLASS = "karpenter.kwok.sh", "KWOKNodeClass"
KWOK_NODE_LABEL = "kwok.x-k8s.io/node"

_NAME = "kwok-admission"
_AUTHORITY = "kwok-authority"
_AMOUNTS = ("capacity", "allocatable")


def with_kwok_class() -> Object:
    """kwok heeds only a NodePool whose class is of its own kind.

    A refresh shows the new class as a change to the NodePool.
    """
    path = "/spec/template/spec/nodeClassRef"
    return {f"{path}/group": KWOK_GROUP, f"{path}/kind": KWOK_CLASS}


def with_nothing_reported() -> Object:
    """kwok's node is born with its physical GPUs. A real one has none until its device plugin runs."""
    return {f"/status/{amounts}": {} for amounts in _AMOUNTS}


def with_expected_resources(claim: Object, physical: Mapping[str, str], overlays: list[Object]) -> Object:
    """What Karpenter counts on while the node starts. On AWS that is the overlaid type, which kwok leaves out."""
    expected = dict(physical)
    for overlay in sorted(overlays, key=lambda overlay: dig(overlay, "spec.weight", 0)):
        selector = {"matchExpressions": overlay["spec"]["requirements"]}
        if has_condition(overlay, "ValidationSucceeded") and selects(selector, labels_of(claim)):
            expected |= dig(overlay, "spec.capacity", {})
    return {f"/status/{amounts}": expected for amounts in _AMOUNTS}


class Admission:
    def __init__(self, sandbox: Sandbox, api: Api, types: list[Object], on_change: Callable[[], None]) -> None:
        self._sandbox, self._api, self._on_change = sandbox, api, on_change
        self._physical = {one["name"]: one["resources"] for one in types}

    def start(self) -> None:
        review = self._review

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                body = json.dumps(review(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))).encode()
                self.send_response(200)
                self.send_header("Content-Type", "application/json")
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, format: str, *args: object) -> None:
                """Each launch would add several lines."""

        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(issue(self._sandbox, "localhost", by=_AUTHORITY))
        server = peers.OwnUserServer((HOST, self._sandbox.port(_NAME)), Handler)
        server.socket.listen(128)  # a burst launches many nodes at once
        server.socket = context.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        self._api.apply(self._configuration())

    def _review(self, review: Object) -> Object:
        request = review["request"]
        patch = [{"op": "add", "path": path, "value": value} for path, value in self._changes(request).items()]
        answer = {"uid": request["uid"], "allowed": True, "patchType": "JSONPatch"}
        answer["patch"] = base64.b64encode(json.dumps(patch).encode()).decode()
        self._on_change()
        return {"apiVersion": review["apiVersion"], "kind": review["kind"], "response": answer}

    def _changes(self, request: Object) -> Object:
        item = request["object"]
        if item["kind"] == "NodePool":
            return with_kwok_class()
        if item["kind"] == "Node":
            return with_nothing_reported()
        if all(dig(item, f"status.{key}") == dig(request, f"oldObject.status.{key}") for key in _AMOUNTS):
            return {}
        physical = self._physical[labels_of(item)[INSTANCE_TYPE_LABEL]]
        return with_expected_resources(item, physical, self._api.find(*NODE_OVERLAY))

    def _configuration(self) -> Object:
        certificate, end, _ = authority(self._sandbox, _AUTHORITY).read_bytes().partition(b"-----END CERTIFICATE-----")
        client = {"url": f"https://localhost:{self._sandbox.port(_NAME)}/"}
        client["caBundle"] = base64.b64encode(certificate + end).decode()
        of_kwok = {"matchExpressions": [{"key": KWOK_NODE_LABEL, "operator": "Exists"}]}
        watched: tuple[tuple[str, str, list[str], Object], ...] = (
            ("karpenter.sh", "nodepools", ["CREATE", "UPDATE"], {}),
            ("karpenter.sh", "nodeclaims/status", ["UPDATE"], of_kwok),
            ("", "nodes", ["CREATE"], of_kwok),
        )
        return reference("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration", f"sandbox-{_NAME}") | {
            "webhooks": [
                {
                    "name": f"{resource.partition('/')[0]}.sandbox.eks-gpu",
                    "rules": [{"apiGroups": [group], "apiVersions": ["v1"], "resources": [resource], "operations": on}],
                    "objectSelector": selector,
                    "clientConfig": client,
                    "admissionReviewVersions": ["v1"],
                    "sideEffects": "None",
                    "timeoutSeconds": 30,
                }
                for group, resource, on, selector in watched
            ]
        }
