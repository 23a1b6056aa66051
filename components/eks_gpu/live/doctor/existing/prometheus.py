"""Whether the user's Prometheus would take our rules and monitors, and has the series that they read."""

import json
import re
from collections.abc import Iterator

from eks_gpu.core.karpenter_labels import PROGRESS_LABELS
from eks_gpu.core.names import MIG_STATE_LABEL, NAMESPACE_LABEL, POOL_LABEL, SHARING_KEY
from eks_gpu.core.versions import GPU_OPERATOR, KARPENTER, KSERVE
from eks_gpu.live.doctor.existing.inhabitants import Inhabitants
from eks_gpu.live.kube.api import Object, items_at, labels_of, name_of
from eks_gpu.live.kube.workloads import selects
from eks_gpu.live.results import Check, Result
from eks_gpu.plan.install import RULES_NAMESPACE
from eks_gpu.plan.platform import PlatformPlan
from eks_gpu.spec.prometheus_url import service_behind


def check_own_prometheus(there: Inhabitants, plan: PlatformPlan) -> Iterator[Result]:
    address = service_behind(plan.spec.monitoring.prometheus_url or "")
    if address and address.namespace in there.namespaces:
        service = there.api.find(f"/api/v1/namespaces/{address.namespace}/services/{address.name}")
        ports = [port["port"] for port in service["spec"].get("ports", ())] if service else []
    else:
        ports = []
    if address and address.port not in ports:
        yield Check("prometheus", "monitoring.prometheusUrl").warning(
            f"The namespace {address.namespace} has no Service {address.name} with the port {address.port}. Unless"
            " that host is outside the cluster, no service would scale. Correct the address."
        )
    yield _selection(there, plan, address.namespace if address else None)
    yield _state_metrics(there, has_karpenter=bool(plan.needs.karpenter_pools))


def _selection(there: Inhabitants, plan: PlatformPlan, home: str | None) -> Result:
    check = Check("prometheus", "monitoring.labels")
    servers = items_at(there.api, "/apis/monitoring.coreos.com/v1/prometheuses")
    servers = [one for one in servers if one["metadata"]["namespace"] == home] or servers
    if not servers:
        return check.warning("The cluster has no Prometheus object, so our rules and monitors may go unread.")
    faults = {f"{one['metadata']['namespace']}/{name_of(one)}": [*_faults(there, plan, one)] for one in servers}
    server = min(faults, key=lambda name: len(faults[name]))
    if not faults[server]:
        return check.ok(f"{server} selects our rules and monitors.")
    return check.failed(f"{server} would ignore our rules or monitors. {' '.join(dict.fromkeys(faults[server]))}")


def _faults(there: Inhabitants, plan: PlatformPlan, server: Object) -> Iterator[str]:
    """A missing selector takes no object, and a missing namespace selector only the server's own namespace."""
    monitoring, spec = plan.spec.monitoring, server["spec"]
    has_exporters = monitoring.gpu_processes or plan.needs.has_efa
    scraped = {service.spec.namespace for service in plan.services.values()}
    scraped |= {KSERVE.namespace} if KSERVE.name in plan.addons else set()
    homes = {
        "rule": {RULES_NAMESPACE},
        "serviceMonitor": scraped | ({GPU_OPERATOR.namespace} if GPU_OPERATOR.name in plan.addons else set()),
        "podMonitor": {RULES_NAMESPACE} if has_exporters or KARPENTER.name in plan.addons else set(),
    }
    needed = [spec.get(f"{kind}Selector") or {} for kind in homes if homes[kind]]
    labels = {**monitoring.labels, **{key: value for one in needed for key, value in _labels_for(one).items()}}
    for kind in (kind for kind in homes if homes[kind]):
        selector, namespaces = spec.get(f"{kind}Selector"), spec.get(f"{kind}NamespaceSelector")
        if selector is None:
            yield f"Have its owner give it a `{kind}Selector`."
        elif not selects(selector, monitoring.labels):
            is_cured = selects(selector, labels)
            yield f"Set `monitoring.labels: {json.dumps(labels)}`." if is_cured else f"Match its `{kind}Selector`."
        unseen = [
            name
            for name in sorted(homes[kind] - ({server["metadata"]["namespace"]} if namespaces is None else set()))
            if namespaces is None or not selects(namespaces, _namespace_labels(there, name))
        ]
        if unseen:
            yield f"Have its owner add {', '.join(unseen)} to its `{kind}NamespaceSelector`."


def _labels_for(selector: Object) -> dict[str, str]:
    listed = {one["key"]: one["values"][0] for one in selector.get("matchExpressions", ()) if one["operator"] == "In"}
    return listed | dict(selector.get("matchLabels", {}))


def _namespace_labels(there: Inhabitants, name: str) -> dict[str, str]:
    return labels_of(there.namespaces[name]) if name in there.namespaces else {NAMESPACE_LABEL: name}


def _state_metrics(there: Inhabitants, *, has_karpenter: bool) -> Result:
    of_nodes = (POOL_LABEL, SHARING_KEY, MIG_STATE_LABEL, *(PROGRESS_LABELS if has_karpenter else ()))
    read = {"nodes": of_nodes, "deployments": ("app.kubernetes.io/name",)}
    allowlist = ",".join(f"{kind}=[{','.join(labels)}]" for kind, labels in read.items())
    check = Check("prometheus", "kube-state-metrics")
    effect = "so the pools' dashboards would be empty and their alerts silent"
    exporters = there.others(there.deployments, "kube-state-metrics")
    if not exporters:
        return check.warning(
            f"The cluster runs none, {effect}. Install it with `--metric-labels-allowlist={allowlist}`."
        )
    for exporter in exporters:
        lists = dict(re.findall(r"([\w*]+)=\[([^\]]*)\]", ",".join(exporter.flag("metric-labels-allowlist"))))
        allowed = {kind: set(lists.get(kind, lists.get("*", "")).split(",")) for kind in read}
        if all("*" in allowed[kind] or allowed[kind].issuperset(labels) for kind, labels in read.items()):
            return check.ok(f"{exporter} exports the labels that our rules read.")
    return check.warning(
        f"{exporters[0]} does not export the labels that our rules read, {effect}. Have its owner add {allowlist} to"
        " `--metric-labels-allowlist`, which is `metricLabelsAllowlist` in its chart."
    )
