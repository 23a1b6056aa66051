"""The key that a pod asks for, read from its Secret."""

import base64

from eks_gpu.live.bench.runs import BenchError
from eks_gpu.live.kube.api import Kubernetes, Object
from eks_gpu.live.kube.triton_pods import key_secret
from eks_gpu.live.results import UnansweredError
from eks_gpu.plan.serving.api_key import KEY_VARIABLE


def key_header(api: Kubernetes, pod: Object) -> dict[str, str]:
    """Empty for a pod with no key."""
    if (name := key_secret(pod)) is None:
        return {}
    try:
        secret = api.get(f"/api/v1/namespaces/{pod['metadata']['namespace']}/secrets/{name}")
    except UnansweredError as error:
        raise BenchError(f"The service's key cannot be read. {error} Give it with --key-env.") from error
    return {"Authorization": f"Bearer {base64.b64decode(secret['data'][KEY_VARIABLE]).decode()}"}
