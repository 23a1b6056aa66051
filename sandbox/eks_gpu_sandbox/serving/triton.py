"""From a Triton pod to the command that runs it on this machine."""

import json
import re
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

from botocore.exceptions import ClientError

from eks_gpu.plan.serving.groups import SET_SUFFIX, WORKER_APP
from eks_gpu_sandbox.kube.api import Api, Object, dig, labels_of
from eks_gpu_sandbox.kube.container_spec import arguments_of, port_number, variables_of
from eks_gpu_sandbox.serving import triton_environment
from eks_gpu_sandbox.serving.storage_initializer import from_the_source
from eks_gpu_sandbox.state import HOST, Sandbox

LABELS = f"app.kubernetes.io/name in (triton,{WORKER_APP})"
PORTS_ANNOTATION = "sandbox.eks-gpu/ports"  # JSON: {"http": ..., "grpc": ..., "metrics": ...}, on 127.0.0.1
LOG_ANNOTATION = "sandbox.eks-gpu/log"

_DEFAULT_PORTS = {"http": 8000, "grpc": 8001, "metrics": 8002}
_RESTRICTION = "--http-restricted-api"
_NEWER_FLAGS = ("--http-max-input-size", "--allow-client-shm")
_BEYOND_THE_CPU_BUILD = re.compile(rb"KIND_GPU|(backend|platform)\s*:\s*.(tensorrt|pytorch|openvino|dali|fil|vllm)")
_ONNX = re.compile(rb"(backend|platform)\s*:\s*.onnx")
_BEYOND_OUR_ONNX_BACKEND = re.compile(rb"allow_ragged_batch|batch_input|batch_output|sequence_batching")


@dataclass(frozen=True)
class Launch:
    command: list[str]
    environment: dict[str, str]  # on top of the sandbox's, which has the dummy AWS credentials
    ports: dict[str, int]  # by protocol


def is_triton(item: Object) -> bool:
    return labels_of(item).get("app.kubernetes.io/name") in ("triton", WORKER_APP)


def service_of(pod: Object) -> str:
    """The name of the pod's Deployment, or of the service whose group it is in."""
    owner = dig(pod, "metadata.ownerReferences", [{}])[0].get("name", pod["metadata"]["name"])
    return str(owner.removesuffix(f"-{labels_of(pod).get('pod-template-hash')}").partition(SET_SUFFIX)[0])


def local_ports(pod: Object) -> dict[str, int]:
    """Empty for a pod that is only simulated."""
    return dict(json.loads(dig(pod, "metadata.annotations", {}).get(PORTS_ANNOTATION, "{}")))


def protocol_at(pod: Object, port: int | str | None) -> str | None:
    """What Triton serves on a container's port, given by name or number as in a probe or a Service."""
    container = pod["spec"]["containers"][0]
    number = port_number(container, port)
    for protocol, default in _DEFAULT_PORTS.items():
        if str(number) == [str(default), *_values(container.get("args", []), f"--{protocol}-port")][-1]:
            return protocol
    return None


def key_headers(api: Api, pod: Object) -> dict[str, str]:
    """What the pod's server asks of HTTP callers, read from its flags as Triton reads them."""
    container = pod["spec"]["containers"][0]
    if not _values(container.get("args", []), _RESTRICTION):
        return {}
    arguments = arguments_of(container, variables_of(api, pod, container))
    pairs = (value.partition(":")[2].partition("=") for value in _values(arguments, _RESTRICTION))
    return {name: value for name, _, value in pairs}


def obstacle(s3: Any, pod: Object) -> str | None:
    """Why the CPU build cannot run a pod that may well be right for a GPU."""
    container = pod["spec"]["containers"][0]
    arguments = arguments_of(container, {entry["name"]: entry.get("value", "") for entry in container.get("env", [])})
    arguments = from_the_source(pod, arguments)
    if re.search(r"-(vllm|trtllm)-", container["image"]) or SET_SUFFIX in pod["metadata"]["name"]:
        return "LLM backends need a GPU"
    if arguments[:1] != ["tritonserver"]:
        return "its command is not `tritonserver`"
    if newer := [flag for flag in _NEWER_FLAGS if _values(arguments, flag)]:
        return f"Triton {triton_environment.VERSION} has no {newer[0]}"
    reasons = (_repository_obstacle(s3, url) for url in _values(arguments, "--model-repository"))
    return next(filter(None, reasons), triton_environment.unsupported_reason())


def _repository_obstacle(s3: Any, url: str) -> str | None:
    listed = _objects(s3, url)
    if listed is None:
        return f"{url} is not in the sandbox's S3"
    if not listed:
        return f"{url} holds nothing in the sandbox's S3"
    for bucket, key in listed:
        if key.endswith((".plan", ".pt", "/model.json")):
            return f"the CPU build has only Python and ONNX Runtime, and no use for {Path(key).name}"
        # Every ONNX file starts with its format's version. One that does not holds the place of the real model.
        if key.endswith(".onnx") and s3.get_object(Bucket=bucket, Key=key)["Body"].read(1) != b"\x08":
            return f"{Path(key).name} is not an ONNX file"
        if key.endswith("/config.pbtxt"):
            model = Path(key).parent
            config = re.sub(rb"#.*", b"", s3.get_object(Bucket=bucket, Key=key)["Body"].read())
            has_onnx = any(other.startswith(f"{model}/") and other.endswith(".onnx") for _, other in listed)
            if _BEYOND_THE_CPU_BUILD.search(config) or (_ONNX.search(config) and not has_onnx):
                return f"model {model.name} needs a GPU, or a backend that the CPU build lacks"
            if has_onnx and (found := _BEYOND_OUR_ONNX_BACKEND.search(config)):
                return f"model {model.name} has {found[0].decode()}, which the sandbox's ONNX backend lacks"
    return None


def _objects(s3: Any, url: str) -> list[tuple[str, str]] | None:
    """Buckets and keys. None if the sandbox has no such bucket."""
    bucket, _, prefix = url.removeprefix("s3://").partition("/")
    if not url.startswith("s3://") or not re.fullmatch(r"[a-z0-9.-]+", bucket):
        return None
    try:
        pages = s3.get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=f"{prefix.strip('/')}/".lstrip("/"))
        return [(bucket, entry["Key"]) for page in pages for entry in page.get("Contents", [])]
    except ClientError:
        return None


def _environment_for(sandbox: Sandbox, arguments: list[str]) -> triton_environment.TritonEnvironment:
    s3, urls = sandbox.aws("s3"), _values(arguments, "--model-repository")
    if not any(key.endswith(".onnx") for url in urls for _, key in _objects(s3, url) or ()):
        return triton_environment.prepare()
    sandbox.note("real", "ONNX Runtime", "on the CPU, behind a Python-based backend in place of NVIDIA's")
    return triton_environment.prepare_with_onnx()


def launch(sandbox: Sandbox, api: Api, pod: Object, scratch: Path) -> Launch:
    """The pod's own arguments and variables. Only addresses, ports, paths and the way to S3 change."""
    container = pod["spec"]["containers"][0]
    variables = variables_of(api, pod, container)
    arguments = from_the_source(pod, arguments_of(container, variables)[1:])
    installed = _environment_for(sandbox, arguments)
    ports = {name: sandbox.port(f"triton-{pod['metadata']['name']}-{name}") for name in _DEFAULT_PORTS}
    command = [
        str(installed.server / "bin" / "tritonserver"),
        *(re.sub(r"^(--model-repository=)?s3://", rf"\g<0>{sandbox.url('aws')}/", text) for text in arguments),
        # The last of a repeated flag wins.
        f"--backend-directory={installed.backends}",
        *(flag for name, port in ports.items() for flag in (f"--{name}-address={HOST}", f"--{name}-port={port}")),
    ]
    volumes = tuple(f"{mount['mountPath']}/" for mount in container.get("volumeMounts", []))
    kept = {
        name: f"{scratch}{value}" if f"{value}/".startswith(volumes) else value
        for name, value in variables.items()
        if not _leads_elsewhere(name)
    }
    # Triton runs in `scratch`, and hands a model's path to a shell unquoted, so a space in that name would break it.
    local = dict.fromkeys(("HOME", "TMPDIR"), str(scratch)) | {"TRITON_AWS_MOUNT_DIRECTORY": "/proc/self/cwd"}
    return Launch(command, kept | local | installed.variables(), ports)


def _leads_elsewhere(variable: str) -> bool:
    is_aws = variable.startswith("AWS_") and not variable.endswith("REGION")
    return is_aws or variable.lower().endswith("_proxy") or variable == "TRITON_CLOUD_CREDENTIAL_PATH"


def _values(arguments: list[str], flag: str) -> list[str]:
    joined = [text.partition("=")[2] for text in arguments if text.startswith(f"{flag}=")]
    return joined + [value for text, value in pairwise(arguments) if text == flag]
