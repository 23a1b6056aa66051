"""Where `bench` aims its load, from where, and with which headers."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

import typer

from eks_gpu.cli.output import CommandError, print_error
from eks_gpu.core.versions import PYTHON_IMAGE
from eks_gpu.live.bench.runs import Endpoint
from eks_gpu.live.bench.station import Station
from eks_gpu.live.bench.tools import AIPERF, PERF_ANALYZER, local_command
from eks_gpu.plan.cluster.control_plane import cluster_name
from eks_gpu.plan.platform import PlatformPlan
from eks_gpu.plan.serving import ServicePlan
from eks_gpu.plan.serving.launch import HTTP_PORT, OPENAI_PORT
from eks_gpu.stackfile.engine_config import StackConfig
from eks_gpu.stackfile.project import Stack

HERE = Station("this machine", partial(local_command, say=print_error))


def split_url(url: str) -> tuple[str, bool]:
    """The server's address, and whether it is an OpenAI base URL. A bad one is not repeated: it may hold a key."""
    try:
        parts = urlsplit(url if "://" in url else f"http://{url}")
        is_plain = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_plain = False
    if not is_plain or not re.fullmatch(r"[\w.:/\[\]~%-]+", url, re.ASCII):
        raise typer.BadParameter(
            "Write http://host:8000 for Triton, or http://host:9000/v1 for the OpenAI API. A key goes in --key-env.",
            param_hint="--url",
        )
    path = parts.path.rstrip("/")
    base = re.sub(r"/(v1(/chat/completions)?|v2(/models/.*)?)$", "", path)
    return f"{parts.scheme}://{parts.netloc}{base}", path.removeprefix(base).startswith("/v1")


def read_headers(key_env: str | None, headers: Sequence[str]) -> dict[str, str]:
    """Values come from the environment, so that they are in no shell history and no CI log."""
    found = {"Authorization": f"Bearer {_secret(key_env, '--key-env')}"} if key_env else {}
    for header in headers:
        name, _, variable = header.partition("=")
        found[name] = _secret(variable if re.fullmatch(r"[A-Za-z0-9_-]+", name) else "", "--header")
    return found


def _secret(variable: str, option: str) -> str:
    value = os.environ.get(variable, "").strip()
    if not value:
        example = "--key-env MY_KEY" if option == "--key-env" else "--header X-Api-Key=MY_KEY"
        # What was given stays out of the message: it may be the key itself.
        raise typer.BadParameter(
            f"It takes the name of an environment variable that is set. Export MY_KEY, and write {example}.",
            param_hint=option,
        )
    if not (value.isascii() and value.isprintable()):
        raise typer.BadParameter("The variable must hold one line of ASCII text.", param_hint=option)
    return value


@contextmanager
def one_pod(
    stack: Stack,
    plan: PlatformPlan,
    config: StackConfig,
    service: ServicePlan,
    *,
    headers: Mapping[str, str],
    kubeconfig: Path | None,
    context: str | None,
    image: str | None,
) -> Iterator[tuple[Station, Endpoint, str]]:
    """Where the load comes from, how to call the pod, and its name."""
    # Slow to import, and of no use to --url.
    from eks_gpu.live.bench.keys import key_header
    from eks_gpu.live.bench.load_pod import load_pod, pod_to_test
    from eks_gpu.live.kube.api import name_of
    from eks_gpu.live.kube.connection import connect_to_stack, connect_with
    from eks_gpu.live.results import UnansweredError
    from eks_gpu.live.session import ProviderSettings

    try:
        if kubeconfig or context:
            api = connect_with(kubeconfig, context)
        else:
            name = cluster_name(plan.spec.cluster, project=stack.project.name, stack=stack.name)
            api = connect_to_stack(name, plan.spec.region, ProviderSettings.of(config))
        pod = pod_to_test(api, service)
        if "authorization" not in map(str.lower, headers):
            headers = {**headers, **key_header(api, pod)}
        if _is_sandbox(api.server):
            from eks_gpu_sandbox.serving.triton import local_ports

            # Its pods are processes of this machine.
            yield HERE, Endpoint(f"http://127.0.0.1:{local_ports(pod)['http']}", headers), name_of(pod)
            return
        tool, port = (AIPERF, OPENAI_PORT) if service.openai_endpoint else (PERF_ANALYZER, HTTP_PORT)
        with load_pod(api, pod, tool, image or plan.spec.registry.mirror.image(PYTHON_IMAGE), print_error) as station:
            yield station, Endpoint(f"http://{pod['status']['podIP']}:{port}", headers), name_of(pod)
    except UnansweredError as error:
        raise CommandError(
            f"{error} The stack must be deployed, with you in `cluster.admins` and this machine in"
            " `cluster.apiAccess`. --kubeconfig and --context give another way in, and --url needs none."
        ) from error


def _is_sandbox(server: str) -> bool:
    """Whether this is the API server of the sandbox that `eks-gpu sandbox run` has put this process in."""
    file = Path(os.environ.get("EKS_GPU_SANDBOX_DIR") or os.devnull, "kubeconfig")
    return file.is_file() and server in file.read_text(encoding="utf-8")
