"""Runs the load tool in a pod beside the one under test. Through a port-forward, the tunnel would be measured."""

import inspect
import json
import secrets
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cache, partial
from typing import Any
from urllib.parse import urlencode

from websocket import WebSocketBadStatusException, WebSocketException

from eks_gpu.core.versions import PYTHON_IMAGE
from eks_gpu.live.bench import errands
from eks_gpu.live.bench.runs import BenchError
from eks_gpu.live.bench.station import Station
from eks_gpu.live.bench.tools import Say, Tool
from eks_gpu.live.kube.api import Kubernetes, Object, holds, labels_of, name_of, why_not_ready
from eks_gpu.live.kube.triton_pods import triton_pods, why_simulated
from eks_gpu.live.results import UnansweredError
from eks_gpu.plan.serving import ServicePlan
from eks_gpu.plan.serving.callers import BENCH_LABELS

_ZONE = "topology.kubernetes.io/zone"
_STAYS = {"cluster-autoscaler.kubernetes.io/safe-to-evict": "false"}
_LIFE_SECONDS = 4 * 3600
_START_SECONDS = 15 * 60  # for a new node, and an image as large as NVIDIA's SDK
_INSTALL_SECONDS = 15 * 60
_VENV = "/tmp/tool"
_FRAME, _PING_SECONDS, _STATUS_CHANNEL = 32 * 1024, 20, 3


def pod_to_test(api: Kubernetes, service: ServicePlan) -> Object:
    """The newest that is ready, since during an update that has the new models."""
    pods = triton_pods(api, service)
    if ready := [pod for pod in pods if holds(pod, "Ready") and not why_simulated(pod)]:
        return max(ready, key=lambda pod: str(pod["metadata"]["creationTimestamp"]))
    if reason := next(filter(None, map(why_simulated, pods)), None):
        raise BenchError(f"No server runs in the pods of {service.name}: {reason}.")
    if pods:
        raise BenchError(f"{service.name} has no ready pod: {name_of(pods[0])} {why_not_ready(pods[0])}.")
    raise BenchError(f"{service.name} has no pod. Give it `replicas` of 1 or more, and run `pulumi up`.")


def load_job(name: str, target: Object, zone: str | None, tool: Tool, image: str) -> Object:
    """It only waits. With no tolerations it stays off GPU nodes, and it removes itself if nobody else does."""
    labels = {**BENCH_LABELS, "app.kubernetes.io/instance": name}
    pod: Object = {
        "restartPolicy": "Never",
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "terminationGracePeriodSeconds": 1,
        "securityContext": {"runAsNonRoot": True, "runAsUser": 1000, "seccompProfile": {"type": "RuntimeDefault"}},
        "containers": [
            {
                "name": "load",
                "image": image,
                "command": ["sleep", str(_LIFE_SECONDS)],
                "env": [{"name": "USER", "value": "bench"}],  # the image has no name for the user 1000
                # The smallest system node has less than two cores to give. With no limit, the tool can use all of them.
                "resources": {"requests": {"cpu": "1", "memory": tool.memory}, "limits": {"memory": tool.memory}},
                "securityContext": {
                    "allowPrivilegeEscalation": False,
                    "readOnlyRootFilesystem": True,
                    "capabilities": {"drop": ["ALL"]},
                },
                "volumeMounts": [{"name": "tmp", "mountPath": "/tmp"}],
            }
        ],
        "volumes": [{"name": "tmp", "emptyDir": {}}],
    }
    if zone:
        near = {"weight": 100, "preference": {"matchExpressions": [{"key": _ZONE, "operator": "In", "values": [zone]}]}}
        pod["affinity"] = {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [near]}}
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": name, "namespace": target["metadata"]["namespace"], "labels": labels},
        "spec": {
            "backoffLimit": 0,
            "activeDeadlineSeconds": _LIFE_SECONDS,
            "ttlSecondsAfterFinished": 0,
            "template": {"metadata": {"labels": labels, "annotations": _STAYS}, "spec": pod},
        },
    }


@contextmanager
def load_pod(api: Kubernetes, target: Object, tool: Tool, image: str | None, say: Say) -> Iterator[Station]:
    namespace, name = target["metadata"]["namespace"], f"bench-{secrets.token_hex(3)}"
    zone = labels_of(api.get(f"/api/v1/nodes/{target['spec']['nodeName']}")).get(_ZONE)
    job, jobs = load_job(name, target, zone, tool, image or PYTHON_IMAGE), f"/apis/batch/v1/namespaces/{namespace}/jobs"
    try:
        api.text("POST", jobs, job)
        pod = _started(api, job, say)
        station: Station = Station(
            f"the pod {name_of(pod)}", cache(lambda tool: _install(station, tool, say)), partial(_do, api, pod)
        )
        yield station
    finally:
        try:
            api.text("DELETE", f"{jobs}/{name}?propagationPolicy=Background")
        except UnansweredError as error:
            if error.code not in ("403", "404"):
                say(f"The load pod could not be removed. Run: kubectl -n {namespace} delete job {name}")


def _started(api: Kubernetes, job: Object, say: Say) -> Object:
    namespace, said, deadline = job["metadata"]["namespace"], "", time.monotonic() + _START_SECONDS
    while time.monotonic() < deadline:
        for pod in api.pods(namespace, labels_of(job)):
            if holds(pod, "Ready"):
                return pod
            state = f"The load pod {name_of(pod)} {why_not_ready(pod)}."
            if pod["status"]["phase"] == "Failed" or "ImagePullBackOff" in state or "InvalidImageName" in state:
                raise BenchError(f"{state} With --image, name one that the nodes can pull and that has Python 3.")
            if state != said:
                say(said := state)
        refusals = f"fieldSelector=involvedObject.name%3D{name_of(job)},reason%3DFailedCreate"
        for event in api.get(f"/api/v1/namespaces/{namespace}/events?{refusals}")["items"]:
            raise BenchError(f"The cluster refused the load pod. {event['message']}")
        time.sleep(1)
    raise BenchError(f"The load pod did not start within {_START_SECONDS // 60} minutes. {said}")


def _install(station: Station, tool: Tool, say: Say) -> list[str]:
    if station.run([tool.program, "--version"], seconds=120).code == 0:
        return [tool.program]
    say(f"Installing {tool.requirement} in {station.place}")
    for command in (["python3", "-m", "venv", _VENV], [f"{_VENV}/bin/pip", "install", "--quiet", tool.requirement]):
        if (outcome := station.run(command, seconds=_INSTALL_SECONDS)).code != 0:
            raise BenchError(
                f"{tool.requirement} could not be installed in the load pod:\n{outcome.ending}\n"
                f"If pods cannot reach PyPI, give --image, with Python 3 and {tool.program} in it."
            )
    return [f"{_VENV}/bin/{tool.program}"]


def _do(api: Kubernetes, pod: Object, errand: str, arguments: dict[str, Any]) -> dict[str, Any]:
    """Keys and inputs go by standard input, which is in no object and no audit log."""
    line = json.dumps({"errand": errand, "arguments": arguments})
    command = ["python3", "-c", inspect.getsource(errands)]
    output, errors = _execute(api, pod, command, line + "\n", arguments.get("seconds", 0) + 120)
    try:
        return dict(json.loads(output))
    except ValueError:
        raise BenchError(
            f"The load pod {name_of(pod)} gave no result. It may have run out of memory, or been evicted."
            f" {errors.strip()[-500:]}"
        ) from None


def _execute(api: Kubernetes, pod: Object, command: list[str], text: str, seconds: float) -> tuple[str, str]:
    """What `kubectl exec -i` does. Gives the one line of output, or else what went wrong."""
    query = urlencode({"command": command, "stdin": "true", "stdout": "true", "stderr": "true"}, doseq=True)
    path = f"/api/v1/namespaces/{pod['metadata']['namespace']}/pods/{name_of(pod)}/exec?{query}"
    try:
        with closing(api.websocket(path)) as stream:
            for start in range(0, len(text), _FRAME):
                stream.write_stdin(text[start : start + _FRAME].encode())
            output, deadline = "", time.monotonic() + seconds
            while stream.is_open() and not output.endswith("\n") and time.monotonic() < deadline:
                asked = time.monotonic()
                output += stream.read_stdout(timeout=_PING_SECONDS)
                if not output and stream.is_open() and time.monotonic() - asked >= _PING_SECONDS:
                    stream.sock.ping()  # a load balancer cuts a silent connection
            if output.endswith("\n"):
                return output, ""
            return output, stream.read_stderr(timeout=0) + stream.read_channel(_STATUS_CHANNEL)
    except WebSocketBadStatusException as error:
        said = (error.resp_body or b"").decode(errors="replace")[:500]
        raise BenchError(f"No command can be run in the load pod ({error.status_code}): {said}") from error
    except (WebSocketException, OSError) as error:
        raise BenchError(f"The connection to the load pod broke: {error}.") from error
