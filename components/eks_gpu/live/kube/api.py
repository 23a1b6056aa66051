"""Kubernetes requests and objects as plain data."""

import json
import re
from typing import Any

import urllib3

from eks_gpu.live.results import UnansweredError

Object = dict[str, Any]

TIMEOUT = urllib3.Timeout(connect=5, read=30)


class Kubernetes:
    """Every failure is an `UnansweredError`, whose code is the HTTP status if there was one."""

    def __init__(self, client: Any) -> None:
        self._configuration, self._pool = client.configuration, client.rest_client.pool_manager
        self.server: str = self._configuration.host

    def text(self, method: str, path: str, body: Object | None = None) -> str:
        return fetch(self._pool, method, self.server + path, headers=self._credentials(), json=body)

    def rehearse_patch(self, path: str, change: Object) -> None:
        """Admission judges the change, and nothing is stored."""
        headers = self._credentials() | {"Content-Type": "application/merge-patch+json"}
        fetch(self._pool, "PATCH", f"{self.server}{path}?dryRun=All", headers=headers, json=change)

    def websocket(self, path: str) -> Any:
        from kubernetes.stream.ws_client import WSClient  # slow to import, and only `bench` needs it

        address = f"ws{self.server.removeprefix('http')}{path}"
        return WSClient(self._configuration, address, self._credentials(), capture_all=False)  # type: ignore[no-untyped-call]

    def _credentials(self) -> dict[str, str]:
        """Asked for each time: an EKS token lasts 15 minutes, and the NCCL test can take longer."""
        return {auth["key"]: auth["value"] for auth in self._configuration.auth_settings().values() if auth["value"]}

    def get(self, path: str) -> Object:
        return parsed(self.text("GET", path), path)

    def find(self, path: str) -> Object | None:
        try:
            return self.get(path)
        except UnansweredError as error:
            if error.code == "404":
                return None
            raise

    def pods(self, namespace: str, labels: dict[str, str] | None = None) -> list[Object]:
        """Leaves out pods that are on their way out."""
        selector = ",".join(f"{key}%3D{value}" for key, value in (labels or {}).items())
        found = self.get(f"/api/v1/namespaces/{namespace}/pods?labelSelector={selector}")["items"]
        return [pod for pod in found if "deletionTimestamp" not in pod["metadata"]]


def fetch(pool: urllib3.PoolManager, method: str, url: str, **options: Any) -> str:
    try:
        response = pool.request(method, url, timeout=TIMEOUT, retries=False, **options)
    except (urllib3.exceptions.HTTPError, OSError, ValueError) as error:
        raise UnansweredError(f"{url} does not answer: {error.__cause__ or error}.") from error
    text = response.data.decode(errors="replace")
    if response.status >= 300:
        try:
            cause = str(json.loads(text)["message"])
        except (ValueError, KeyError, TypeError):
            cause = text[:200]
        raise UnansweredError(f"{method} {url} answered {response.status}: {cause.strip()}.", str(response.status))
    return text


def parsed(text: str, source: str) -> Object:
    try:
        return dict(json.loads(text))
    except (ValueError, TypeError):
        raise UnansweredError(f"{source} did not answer with a JSON object.") from None


def items_at(api: Kubernetes, path: str) -> list[Object]:
    """A kind whose CRD is not installed has none."""
    return list((api.find(path) or {}).get("items", ()))


def name_of(item: Object) -> str:
    return str(item["metadata"]["name"])


def labels_of(item: Object) -> dict[str, str]:
    return dict(item["metadata"].get("labels") or {})


def condition(item: Object, kind: str) -> Object:
    return next((one for one in item.get("status", {}).get("conditions") or [] if one["type"] == kind), {})


def holds(item: Object, kind: str) -> bool:
    return condition(item, kind).get("status") == "True"


def why_not_ready(pod: Object) -> str:
    status, scheduled = pod.get("status", {}), condition(pod, "PodScheduled")
    if scheduled.get("status") == "False":
        return f"has no node ({scheduled.get('message') or scheduled.get('reason')})"
    for container in [*status.get("initContainerStatuses", []), *status.get("containerStatuses", [])]:
        state = container.get("state", {})
        ended = state.get("terminated") or container.get("lastState", {}).get("terminated") or {}
        stopped = state.get("waiting") or (ended if ended.get("exitCode") else None)
        if stopped and not container.get("ready"):
            said = _gist(ended.get("message") or stopped.get("message") or "")
            return f"is in {stopped.get('reason', 'error')}" + (f" ({said})" if said else "")
    return f"is {status.get('phase', 'Pending')} and not ready"


def _gist(log: str) -> str:
    """The last error lines, or else the log's end."""
    errors = re.findall(r"^(?:E\d{4} [^\]]*\] |\[libprotobuf ERROR[^\]]*\] |error: )(.+)", log, re.MULTILINE)
    return " ".join(error[:300] for error in errors[-3:]) or log.strip()[-300:]
