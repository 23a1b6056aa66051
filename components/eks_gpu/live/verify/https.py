"""Whether the load balancer controller has done what a service's Ingresses ask."""

from collections.abc import Iterator

from eks_gpu.live.kube.api import Kubernetes, Object
from eks_gpu.live.results import Check, Result
from eks_gpu.plan.serving.https import Https
from eks_gpu.plan.serving.service import ServicePlan

_TOKENS = "alb.ingress.kubernetes.io/jwt-validation"
_LOGS = "kubectl -n kube-system logs -l app.kubernetes.io/name=aws-load-balancer-controller --tail=50"


def check_https(api: Kubernetes, service: ServicePlan) -> Iterator[Result]:
    if (https := service.https) is None:
        return
    check, namespace = Check("https", service.name), service.spec.namespace
    addresses = []
    for name in map(https.ingress_name, https.routes):
        ingress = api.find(f"/apis/networking.k8s.io/v1/namespaces/{namespace}/ingresses/{name}")
        if ingress is None or not _is_as_planned(ingress, https):
            yield check.failed(f"The Ingress {name} is missing, or not as planned. Run `pulumi up --refresh`.")
            return
        if complaint := _complaint(api, ingress):
            yield check.failed(f"The controller could not apply the Ingress {name}: {complaint}", _LOGS)
            return
        if not (found := ingress.get("status", {}).get("loadBalancer", {}).get("ingress")):
            yield check.failed(f"The Ingress {name} has no load balancer yet.", _LOGS)
            return
        addresses.append(found[0].get("hostname", ""))
    if addresses[0].endswith(".invalid"):
        yield check.skipped("Its load balancer is simulated.")
    else:
        yield check.ok(f"{addresses[0]} has the rules of {https.endpoint}. No request was sent.")


def _is_as_planned(ingress: Object, https: Https) -> bool:
    hosts = [rule.get("host") for rule in ingress["spec"].get("rules", [])]
    checks_tokens = _TOKENS in ingress["metadata"].get("annotations", {})
    return hosts == [https.spec.hostname] and checks_tokens == bool(https.spec.jwt)


def _complaint(api: Kubernetes, ingress: Object) -> str | None:
    """An Ingress keeps its address after a change has failed. Only its latest event tells."""
    namespace, uid = ingress["metadata"]["namespace"], ingress["metadata"]["uid"]
    events = api.get(f"/api/v1/namespaces/{namespace}/events?fieldSelector=involvedObject.uid%3D{uid}")["items"]
    latest: Object = max(events, key=_when, default={})
    return str(latest.get("message")) if latest.get("type") == "Warning" else None


def _when(event: Object) -> tuple[str, bool]:
    """Within one second, a success follows a failure more often than the reverse."""
    return event.get("lastTimestamp") or "", event.get("type") != "Warning"
