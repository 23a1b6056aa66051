"""Whether KServe runs, has the planned runtimes, and serves what the teams asked for."""

from collections.abc import Iterator

from eks_gpu.core.versions import KSERVE
from eks_gpu.live.kube.api import Kubernetes, Object, condition, holds, items_at, name_of, why_not_ready
from eks_gpu.live.results import Check, Result
from eks_gpu.plan.kserve import GROUP, SERVICE_LABEL, RuntimePlan
from eks_gpu.plan.platform import PlatformPlan

_CONTROLLER = "kserve-controller-manager"


def check_kserve(api: Kubernetes, plan: PlatformPlan) -> Iterator[Result]:
    if KSERVE.name not in plan.addons:
        return
    yield _controller(api)
    for runtime in plan.runtimes.values():
        yield _runtime(api, runtime)
    for service in items_at(api, f"/apis/{GROUP}/v1beta1/inferenceservices"):
        yield from _service(api, service, plan)


def _controller(api: Kubernetes) -> Result:
    check, home = Check("kserve", "controller"), KSERVE.namespace
    deployment = api.find(f"/apis/apps/v1/namespaces/{home}/deployments/{_CONTROLLER}")
    if deployment is None and api.find(f"/api/v1/namespaces/{home}/secrets/sandbox.release.{KSERVE.name}"):
        return check.skipped("This is a rehearsal cluster, which runs no KServe.")
    if deployment is None:
        return check.failed("The cluster has none. Run `pulumi up --refresh`.")
    if not deployment.get("status", {}).get("availableReplicas"):
        return check.failed(
            "It has no ready pod, so no InferenceService can change or start a pod.",
            f"kubectl -n {home} describe pods -l control-plane={_CONTROLLER}",
        )
    if not holds(api.find(f"/apis/cert-manager.io/v1/namespaces/{home}/certificates/serving-cert") or {}, "Ready"):
        return check.failed(
            "cert-manager holds no ready certificate for its webhooks, so they stop when the present one ends.",
            f"kubectl -n {home} describe certificate serving-cert",
        )
    return check.ok("It is ready, and so is its webhooks' certificate.")


def _runtime(api: Kubernetes, runtime: RuntimePlan) -> Result:
    check = Check("kserve", runtime.name)
    found = api.find(f"/apis/{GROUP}/v1alpha1/clusterservingruntimes/{runtime.name}")
    if found is None:
        return check.failed("The cluster has no such runtime. Run `pulumi up --refresh`.")
    if found["spec"].get("disabled"):
        return check.failed(
            "It is disabled. Remove `spec.disabled`.", f"kubectl edit clusterservingruntime {runtime.name}"
        )
    if _essentials(found["spec"]) != _essentials(runtime.spec()):
        return check.failed("Its image, its slot or its nodes differ from the plan. Run `pulumi up --refresh`.")
    return check.ok(f"It runs {runtime.image} on one {runtime.pod.slot.resource} of the pool {runtime.pool.name}.")


def _essentials(spec: Object) -> list[object]:
    containers = [(one.get("image"), set(one.get("resources", {}).get("limits", ()))) for one in spec["containers"]]
    return [containers, spec.get("nodeSelector"), spec.get("tolerations")]


def _service(api: Kubernetes, service: Object, plan: PlatformPlan) -> Iterator[Result]:
    """Only warnings, since these are the teams' own."""
    namespace, name = service["metadata"]["namespace"], name_of(service)
    check = Check("kserve", f"{namespace}/{name}")
    if namespace not in plan.teams:
        yield check.warning("It is in no team's namespace. Delete it before you remove KServe, or both would hang.")
    if holds(service, "Ready"):
        yield check.ok("It is ready.")
    elif not holds(service, "Stopped"):
        yield check.warning(
            f"It is not ready: {_cause(api, service).rstrip('.')}.",
            f"kubectl -n {namespace} describe inferenceservice {name}",
        )


def _cause(api: Kubernetes, service: Object) -> str:
    namespace, name = service["metadata"]["namespace"], name_of(service)
    deployment = api.find(f"/apis/apps/v1/namespaces/{namespace}/deployments/{name}-predictor") or {}
    failure = service.get("status", {}).get("modelStatus", {}).get("lastFailureInfo", {})
    pods = (pod for pod in api.pods(namespace, {SERVICE_LABEL: name}) if not holds(pod, "Ready"))
    return str(
        condition(deployment, "ReplicaFailure").get("message")  # a quota or an admission policy
        or next((f"{name_of(pod)} {why_not_ready(pod)}" for pod in pods), None)
        or failure.get("message")
        or condition(service, "Ready").get("message")
        or "KServe has given no reason"
    )
