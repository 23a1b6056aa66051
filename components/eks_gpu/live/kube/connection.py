"""Finds the stack's own cluster. kubectl's current context counts only if it leads there."""
# mypy: allow-untyped-calls

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import yaml
from kubernetes import config as kubeconfigs
from kubernetes.config.kube_config import KubeConfigMerger

from eks_gpu.live.kube.api import Kubernetes
from eks_gpu.live.results import UnansweredError
from eks_gpu.live.session import Aws, ProviderSettings
from eks_gpu.resources.cluster.kubeconfig import kubeconfig, with_identity


def connect_to_stack(cluster: str, region: str, settings: ProviderSettings) -> Kubernetes:
    aws = Aws(region, settings)
    described = aws.call("eks", "describe_cluster", name=cluster)["cluster"]
    if refusal := settings.refusal(described["arn"].split(":")[4]):
        raise UnansweredError(refusal)
    if not described.get("endpoint"):
        raise UnansweredError(f"It is {described['status']}, and has no endpoint yet.")
    if _current_server() == described["endpoint"].rstrip("/").lower():
        return connect_with(None, None)
    if shutil.which("aws") is None:
        raise UnansweredError("The AWS CLI, which makes the cluster's token, is not on the PATH.")
    own = kubeconfig(
        name=cluster,
        endpoint=described["endpoint"],
        certificate_authority=described["certificateAuthority"]["data"],
        region=region,
    )
    own = with_identity(own, profile=settings.profile, role_arn=settings.role_arn)
    with _reading():
        return Kubernetes(kubeconfigs.new_client_from_config_dict(json.loads(own), persist_config=False))


def connect_with(file: Path | None, context: str | None) -> Kubernetes:
    with _reading():
        files = str(file) if file else _usual_files()
        return Kubernetes(kubeconfigs.new_client_from_config(files, context, persist_config=False))


def _usual_files() -> str:
    return os.environ.get("KUBECONFIG") or "~/.kube/config"


def _current_server() -> str | None:
    """Only reads the files. Loading another cluster's context would run its credential plugin."""
    with suppress(UnansweredError), _reading():
        merged = KubeConfigMerger(_usual_files()).config
        context = merged["contexts"].get_with_name(merged["current-context"])["context"]
        return str(merged["clusters"].get_with_name(context["cluster"])["cluster"]["server"]).rstrip("/").lower()
    return None


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    # The library reports a file of the wrong shape as whatever its code trips over.
    except (
        kubeconfigs.ConfigException,
        yaml.YAMLError,
        OSError,
        ValueError,
        TypeError,
        LookupError,
        AttributeError,
    ) as error:
        raise UnansweredError(f"The kubeconfig cannot be used: {str(error).rstrip('.')}.") from error
