"""`allowFrom`: who may connect to a service's pods."""

import re
from collections.abc import Collection, Mapping
from typing import Any

from eks_gpu.core.findings import Report
from eks_gpu.core.names import NAMESPACE_LABEL
from eks_gpu.core.spelling import did_you_mean, nearest
from eks_gpu.core.versions import PROMETHEUS_STACK
from eks_gpu.plan.network import NetworkPlan
from eks_gpu.plan.serving.balancers import balancer_sources
from eks_gpu.plan.serving.launch import Launch
from eks_gpu.spec.triton import TritonSpec

BENCH_LABELS = {"app.kubernetes.io/name": "bench"}

_PROMETHEUS = {"key": "app.kubernetes.io/name", "operator": "In", "values": ["prometheus", "prometheus-agent"]}


def ingress_rules(
    spec: TritonSpec, launch: Launch, *, network: NetworkPlan | None, prometheus_url: str | None
) -> list[dict[str, Any]]:
    """Of a NetworkPolicy. Probes need no rule, since a pod's own node is always let in."""
    if spec.allow_from is None:  # a leader, whose other ports are closed
        return [{"ports": _tcp(launch.ports.values())}]
    callers = [
        *({"namespaceSelector": _named(namespace)} for namespace in sorted(set(spec.allow_from or ()))),
        *({"ipBlock": {"cidr": cidr}} for cidr in balancer_sources(spec, network).ranges),
        {"podSelector": {"matchLabels": BENCH_LABELS}},  # in the service's own namespace
    ]
    prometheus = {
        "namespaceSelector": _named(_namespace_in(prometheus_url)),
        "podSelector": {"matchExpressions": [_PROMETHEUS]},
    }
    return [
        {"from": callers, "ports": _tcp(launch.client_ports.values())},
        {"from": [prometheus], "ports": _tcp([launch.metrics_port])},
    ]


def check_callers(
    services: Mapping[str, TritonSpec],
    report: Report,
    *,
    teams: Collection[str] = (),
    network: NetworkPlan | None = None,
) -> None:
    """`report` is at `triton`."""
    known = sorted({*teams, *(spec.namespace for spec in services.values())})
    for name, spec in services.items():
        if spec.allow_from is None:
            continue
        at_key = report.at(name, "allowFrom")
        for namespace in spec.allow_from:
            # Any other name may be that of a namespace which is made elsewhere.
            if namespace not in known and (meant := nearest(namespace, known, cutoff=0.8)):
                at_key.warn("unknown-namespace", f"The stack has no namespace {namespace}.{did_you_mean(meant)}")
        if balancer_sources(spec, network).hold_pods and spec.api_key is None:
            has_jwt = spec.https and spec.https.jwt
            fix = "Use an `apiKey` in place of `jwt`, which pods go around" if has_jwt else "Add an `apiKey`"
            at_key.warn(
                "callers-in-vpc",
                "The load balancer shares its subnets with the pods, so the policy that admits it admits every"
                f" namespace too. {fix}, or remove `expose`.",
            )


def _namespace_in(prometheus_url: str | None) -> str:
    url = (prometheus_url or "").lower()  # DNS ignores case
    address = re.match(r"https?://[a-z0-9-]+\.([a-z0-9-]+)(\.svc(\.[a-z0-9.-]+)?)?([:/]|$)", url)
    return address[1] if address else PROMETHEUS_STACK.namespace


def _named(namespace: str) -> dict[str, Any]:
    return {"matchLabels": {NAMESPACE_LABEL: namespace}}


def _tcp(ports: Collection[int]) -> list[dict[str, Any]]:
    """By number: the VPC CNI drops a rule whose port names no running pod has."""
    return [{"protocol": "TCP", "port": port} for port in ports]
