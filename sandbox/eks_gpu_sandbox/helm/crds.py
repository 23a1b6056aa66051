"""The custom resource definitions that charts bring."""

import os
import re
import time
from pathlib import Path
from typing import Any

from eks_gpu_sandbox.errors import SandboxError
from eks_gpu_sandbox.helm.charts import parse_manifests
from eks_gpu_sandbox.kube.api import Api, Object, UnknownKindError, has_condition, reference
from eks_gpu_sandbox.state import Sandbox

KIND = "CustomResourceDefinition"
UPSTREAM_VARIABLE = "EKS_GPU_UPSTREAM"

# For a chart that is not at hand: the kinds that a stack is likely to use.
_KINDS_BY_CHART = {
    "kube-prometheus-stack": (
        "monitoring.coreos.com/v1/ServiceMonitor",
        "monitoring.coreos.com/v1/PodMonitor",
        "monitoring.coreos.com/v1/PrometheusRule",
    ),
    "gpu-operator": ("nvidia.com/v1/ClusterPolicy",),
    "keda": ("keda.sh/v1alpha1/ScaledObject",),
    "kserve-crd": ("serving.kserve.io/v1alpha1/ClusterServingRuntime", "serving.kserve.io/v1beta1/InferenceService"),
    "karpenter-crd": (
        "karpenter.sh/v1/NodePool",
        "karpenter.sh/v1/NodeClaim",
        "karpenter.sh/v1alpha1/NodeOverlay",
        "karpenter.k8s.aws/v1/EC2NodeClass",
    ),
    "lws": ("leaderworkerset.x-k8s.io/v1/LeaderWorkerSet",),
    "kueue": tuple(f"kueue.x-k8s.io/v1beta2/{kind}" for kind in ("ResourceFlavor", "ClusterQueue", "LocalQueue")),
    "kubeflow-trainer": tuple(
        f"trainer.kubeflow.org/v1alpha1/{kind}" for kind in ("ClusterTrainingRuntime", "TrainJob")
    ),
}


def install(api: Api, definitions: list[Object]) -> None:
    for definition in definitions:
        api.apply(_without_descriptions(definition))
    deadline = time.monotonic() + 60
    for definition in definitions:
        while not _is_served(api, definition):
            if time.monotonic() > deadline:
                raise SandboxError(f"The API server did not accept the CRD {definition['metadata']['name']}.")
            time.sleep(0.1)


def _is_served(api: Api, definition: Object) -> bool:
    """The API server lists a kind a moment after it calls the CRD established."""
    spec = definition["spec"]
    try:
        for version in spec["versions"]:
            if version["served"]:
                api.path(f"{spec['group']}/{version['name']}", spec["names"]["kind"])
    except UnknownKindError:
        return False
    return has_condition(api.current(definition) or {}, "Established")


def install_without_chart(sandbox: Sandbox, api: Api, chart: str) -> None:
    definitions, unchecked = [], []
    upstream = os.environ.get(UPSTREAM_VARIABLE)
    for entry in _KINDS_BY_CHART.get(chart, ()):
        group, version, kind = entry.split("/")
        if upstream and (file := Path(upstream, "crds", f"{kind.lower()}.yaml")).is_file():
            definitions += parse_manifests(file.read_text(encoding="utf-8"))
        else:
            definitions.append(permissive(group, version, kind))
            unchecked.append(kind)
    install(api, definitions)
    if unchecked:
        sandbox.note("simulated", f"CRDs of {chart}", f"permissive: any field of {', '.join(unchecked)} is accepted")
    elif definitions:
        sandbox.note("real", f"CRDs of {chart}", f"from {UPSTREAM_VARIABLE}")


def permissive(group: str, version: str, kind: str) -> Object:
    plural = re.sub("(?<![aeiou])ys$", "ies", re.sub("ss$", "ses", f"{kind.lower()}s"))
    is_cluster_wide = kind.startswith(("Cluster", "ResourceFlavor")) or group.startswith("karpenter.")
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    return reference("apiextensions.k8s.io/v1", KIND, f"{plural}.{group}") | {
        "spec": {
            "group": group,
            "scope": "Cluster" if is_cluster_wide else "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [
                {"name": version, "served": True, "storage": True, "subresources": {"status": {}}, "schema": schema}
            ],
        }
    }


def _without_descriptions(value: Any) -> Any:
    """Descriptions validate nothing, and are most of what a large CRD costs the API server."""
    if isinstance(value, list):
        return [_without_descriptions(item) for item in value]
    if not isinstance(value, dict):
        return value
    kept = {key: item for key, item in value.items() if key != "description" or not isinstance(item, str)}
    return {key: _without_descriptions(item) for key, item in kept.items()}
