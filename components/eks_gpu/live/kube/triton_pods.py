"""The pods of a Triton service."""

from eks_gpu.live.kube.api import Kubernetes, Object
from eks_gpu.plan.serving.api_key import KEY_VARIABLE
from eks_gpu.plan.serving.service import ServicePlan

# A rehearsal cluster puts this on a pod that it runs no server for, with the reason.
SIMULATED_ANNOTATION = "eks-gpu/simulated"


def triton_pods(api: Kubernetes, service: ServicePlan, app: str = "triton") -> list[Object]:
    """Those that serve. Of a group, that is the leader."""
    labels = {"app.kubernetes.io/name": app, "app.kubernetes.io/instance": service.name}
    return [pod for pod in api.pods(service.spec.namespace, labels) if pod["status"]["phase"] != "Failed"]


def why_simulated(pod: Object) -> str | None:
    return pod["metadata"].get("annotations", {}).get(SIMULATED_ANNOTATION) or None


def key_secret(pod: Object) -> str | None:
    """The name of the Secret that the pod's key comes from."""
    for variable in pod["spec"]["containers"][0].get("env") or ():
        if variable["name"] == KEY_VARIABLE:
            return str(variable.get("valueFrom", {}).get("secretKeyRef", {}).get("name") or "") or None
    return None
