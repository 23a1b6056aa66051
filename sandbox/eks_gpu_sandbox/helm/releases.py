"""Helm releases. The API server checks a chart's objects but keeps few of them, since no operator runs."""

import base64
import gzip
import json
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache

from eks_gpu_sandbox.errors import SandboxError
from eks_gpu_sandbox.helm import charts, crds
from eks_gpu_sandbox.kube.api import Api, ApiError, Object, dig, labels_of, now, reference, reference_to
from eks_gpu_sandbox.state import Sandbox

RECORD_LABEL = "sandbox.eks-gpu/release"
GPU_OPERATOR = "gpu-operator"
_TEMPLATED_CRDS = {"keda": ("keda.sh",), "karpenter-crd": ("karpenter.sh", "karpenter.k8s.aws")}
_PARTS = (
    "daemonsets",
    "dcgm",
    "dcgmExporter",
    "devicePlugin",
    "driver",
    "gfd",
    "nodeStatusExporter",
    "operator",
    "toolkit",
)
_CLUSTER_POLICY: Object = reference("nvidia.com/v1", "ClusterPolicy", "cluster-policy") | {
    "spec": {part: {} for part in _PARTS}  # those that the real CRD requires
}
# A stack with training patches it.
_KUEUE: Object = reference("apps/v1", "Deployment", "kueue-controller-manager", "kueue-system") | {
    "spec": {
        "selector": {"matchLabels": {"app": "kueue"}},
        "template": {
            "metadata": {"labels": {"app": "kueue"}},
            "spec": {"containers": [{"name": "manager", "image": "none"}]},
        },
    }
}


def install(sandbox: Sandbox, api: Api, release: Object) -> None:
    """Installs or upgrades. `release` has the inputs of a `helm.v3.Release`, with `namespace` and `values` set."""
    namespace = reference("v1", "Namespace", release["namespace"])
    if api.current(namespace) is None:
        if not release.get("createNamespace"):
            raise SandboxError(f"Release {release['name']} needs the namespace {release['namespace']} to exist first.")
        api.apply(namespace)
    location = charts.locate(sandbox, release)
    kept = _check_chart(sandbox, api, release, location) if location else _take_on_trust(sandbox, api, release)
    if charts.name_of(release) == "kueue":
        kept.append(_KUEUE)
    for item in kept:
        api.apply(item)
        if item["kind"] == "ClusterPolicy":
            accept(api, item)
    earlier = recorded(api, release)
    record: Object = {key: release.get(key) for key in ("name", "namespace", "chart", "version", "values")}
    record["kept"] = [reference_to(item) for item in kept]
    secret = _record_of(release)
    secret["metadata"]["labels"] = {RECORD_LABEL: "true"}
    api.apply(secret | {"data": {"release": base64.b64encode(json.dumps(record).encode()).decode()}})
    for item in dig(earlier, "kept", []):
        if item not in record["kept"]:
            api.delete(item)


def accept(api: Api, policy: Object) -> None:
    """In the GPU Operator's place. Only the real one can refuse a configuration."""
    ready = {"type": "Ready", "status": "True", "reason": "Reconciled", "lastTransitionTime": now()}
    ready["message"] = "The sandbox stands in for the GPU Operator, and takes its configuration on trust."
    api.patch(policy, {"status": {"state": "ready", "conditions": [ready]}}, "status")


def uninstall(api: Api, release: Object) -> None:
    """The namespace stays. So do CRDs, but for those that are templates, and those that a hook is told to delete."""
    record = recorded(api, release)
    for item in [*dig(record, "kept", []), _record_of(release)]:
        api.delete(item)
    groups = ("nvidia.com", "nfd.k8s-sigs.io") if dig(record, "values.operator.cleanupCRD") else ()
    for definition in api.find("apiextensions.k8s.io/v1", crds.KIND):
        if definition["spec"]["group"].endswith(_TEMPLATED_CRDS.get(charts.name_of(release), groups)):
            api.delete(definition)


def recorded(api: Api, release: Object) -> Object | None:
    secret = api.current(_record_of(release))
    return _read(secret) if secret else None


def installed(api: Api) -> dict[str, Object]:
    """Each release's name, namespace and values, by chart."""
    return {charts.name_of(record): record for record in map(_read, api.find("v1", "Secret", labels=RECORD_LABEL))}


def installed_by_helm(secrets: list[Object]) -> dict[str, Object]:
    """The same, from the records of the real plugin's Helm."""
    live = [
        secret
        for secret in secrets
        if secret["type"] == "helm.sh/release.v1" and labels_of(secret)["status"] not in ("failed", "superseded")
    ]
    live.sort(key=lambda secret: int(labels_of(secret)["version"]))
    return {record["chart"]: record for record in (_helm_record(secret["data"]["release"]) for secret in live)}


@lru_cache(maxsize=16)
def _helm_record(encoded: str) -> Object:
    release = json.loads(gzip.decompress(base64.b64decode(base64.b64decode(encoded))))
    record = {"chart": release["chart"]["metadata"]["name"], "values": release.get("config", {})}
    return record | {key: release[key] for key in ("name", "namespace")}


def _record_of(release: Object) -> Object:
    return reference("v1", "Secret", f"sandbox.release.{release['name']}", release["namespace"])


def _read(secret: Object) -> Object:
    return dict(json.loads(base64.b64decode(secret["data"]["release"])))


def _check_chart(sandbox: Sandbox, api: Api, release: Object, location: list[str]) -> list[Object]:
    chart = charts.name_of(release)
    rendered = charts.parse_manifests(charts.render(sandbox, api, release, location))
    definitions = [item for item in rendered if item["kind"] == crds.KIND]
    objects = [item for item in rendered if item["kind"] != crds.KIND]
    crds.install(api, definitions)
    for item in objects:
        item["metadata"]["namespace"] = item["metadata"].get("namespace") or release["namespace"]
    with ThreadPoolExecutor(4) as pool:
        refusals = [refusal for refusal in pool.map(lambda item: _refusal(api, item), objects) if refusal]
    if refusals:
        raise SandboxError("\n".join([f"The API server refuses what {chart} renders:", *refusals]))
    sandbox.note("real", f"Chart {chart}", "rendered by helm and checked by the API server, but not run")
    if definitions:
        sandbox.note("real", f"CRDs of {chart}", "from the chart")
    maps = [item for item in objects if item["kind"] == "ConfigMap"]
    return [*maps, _CLUSTER_POLICY] if chart == GPU_OPERATOR else []


def _refusal(api: Api, item: Object) -> str | None:
    """Tries a plain create, as the plugin's Helm 3 does. Unlike server-side apply, that drops a null field."""
    try:
        path = api.path(item["apiVersion"], item["kind"], item["metadata"]["namespace"])
        api.request("POST", path, item, dryRun="All", fieldValidation="Strict")
    except ApiError as error:
        if error.status != 409:  # valid, and there from the last install
            return f"  {item['kind']} {item['metadata']['name']}: {error}"
    return None


def _take_on_trust(sandbox: Sandbox, api: Api, release: Object) -> list[Object]:
    chart = charts.name_of(release)
    crds.install_without_chart(sandbox, api, chart)
    sandbox.note("simulated", f"Chart {chart}", f"values recorded, not rendered (see {charts.CHARTS_VARIABLE})")
    if chart != GPU_OPERATOR:
        return []
    configs = {key: dig(release, f"values.{key}.config", {}) for key in ("devicePlugin", "migManager", "dcgmExporter")}
    return [_CLUSTER_POLICY] + [
        reference("v1", "ConfigMap", config["name"], release["namespace"])
        | {"data": {"dcgm-metrics.csv": config["data"]} if key == "dcgmExporter" else config["data"]}
        for key, config in configs.items()
        if config.get("create") and config.get("data")
    ]
