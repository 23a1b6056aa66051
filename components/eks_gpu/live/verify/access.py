"""Whether the keys and the NetworkPolicies that the stack asks for are in force."""

from collections.abc import Iterator
from typing import Any

from eks_gpu.core.names import NAMESPACE_LABEL
from eks_gpu.core.versions import PROMETHEUS_STACK
from eks_gpu.live.kube.api import Kubernetes, Object, name_of
from eks_gpu.live.kube.enforcers import other_enforcer
from eks_gpu.live.kube.triton_pods import key_secret, triton_pods
from eks_gpu.live.results import Check, Result
from eks_gpu.live.verify.token_checks import check_token_support
from eks_gpu.plan.addons.alertmanager import POLICY_NAME
from eks_gpu.plan.cluster.network_policy import relies_on_policies
from eks_gpu.plan.platform import PlatformPlan
from eks_gpu.plan.serving import ServicePlan
from eks_gpu.plan.serving.api_key import KSERVE_FRONTENDS, key_flags
from eks_gpu.plan.serving.https import trusts_own_controller


def check_access(api: Kubernetes, plan: PlatformPlan) -> Iterator[Result]:
    for name, service in plan.services.items():
        if service.spec.api_key:
            check = Check("key", name)
            yield from check.attempt(_key(api, check, service))
        if service.spec.allow_from is not None:
            check = Check("policy", name)
            yield from check.attempt(_policy(api, check, service.spec.namespace, set(service.spec.allow_from)))
        if service.group:
            check = Check("policy", service.group.name)
            yield from check.attempt(_policy(api, check, service.spec.namespace, set()))
    if trusts_own_controller(plan.spec):
        check = Check("tokens", "load balancer controller")
        yield from check.attempt(check_token_support(api, check))
    if relies_on_policies(plan.spec) and PROMETHEUS_STACK.name in plan.addons:
        check = Check("policy", POLICY_NAME)
        yield from check.attempt(_policy(api, check, PROMETHEUS_STACK.namespace, None))


def _key(api: Kubernetes, check: Check, service: ServicePlan) -> Iterator[Result]:
    """Asks of each pod, since those of an earlier release serve on while an update is stuck."""
    pods = triton_pods(api, service)
    if not pods:
        yield check.skipped("It has no pod now.")
    elif unguarded := [name_of(pod) for pod in pods if not _asks_for_the_key(pod, service)]:
        yield check.failed(f"No key is needed to call {', '.join(unguarded[:3])}. Run `pulumi up` to its end.")
    elif len({key_secret(pod) for pod in pods}) > 1:
        yield check.warning("Its pods have different secrets, so some may take an old key until the update ends.")
    else:
        yield check.ok("Every pod was started with the flags that ask for the key.")


def _asks_for_the_key(pod: Object, service: ServicePlan) -> bool:
    words = pod["spec"]["containers"][0].get("args") or []
    return bool(key_secret(pod)) and set(key_flags(service.spec)) <= set(words) and KSERVE_FRONTENDS not in words


def _policy(api: Kubernetes, check: Check, namespace: str, allowed: set[str] | None) -> Iterator[Result]:
    name = check.subject
    policy = api.find(f"/apis/networking.k8s.io/v1/namespaces/{namespace}/networkpolicies/{name}")
    if policy is None:
        yield check.failed(f"The namespace {namespace} has no such NetworkPolicy. Run `pulumi up`.")
        return
    if allowed is not None and (admitted := _admitted(policy["spec"])) != allowed:
        now, planned = (", ".join(sorted(names)) or "no namespace" for names in (admitted, allowed))
        yield check.failed(f"It admits {now}, and the plan is {planned}. Run `pulumi up`.")
        return
    # EKS's controller writes these for the agents on the nodes, and only while enforcement is on.
    endpoints = api.find(f"/apis/networking.k8s.aws/v1alpha1/namespaces/{namespace}/policyendpoints")
    if endpoints and any(one["spec"]["policyRef"]["name"] == name for one in endpoints["items"]):
        yield check.ok("The VPC CNI has taken up its NetworkPolicy.")
    elif other := other_enforcer(api):
        yield check.ok(f"Its NetworkPolicy is there, and the cluster runs {other}.")
    elif endpoints is None:
        yield check.skipped("Its NetworkPolicy is there, but the cluster has no PolicyEndpoints to show enforcement.")
    else:
        yield check.failed("Nothing enforces its NetworkPolicy, so every pod can connect. Run `eks-gpu doctor`.")


def _admitted(spec: dict[str, Any]) -> set[str]:
    """The namespaces that it admits as a whole."""
    peers = [peer for rule in spec.get("ingress") or () for peer in rule.get("from") or [{"namespaceSelector": {}}]]
    return {
        peer["namespaceSelector"].get("matchLabels", {}).get(NAMESPACE_LABEL, "any namespace")
        for peer in peers
        if peer.keys() == {"namespaceSelector"}
    }
