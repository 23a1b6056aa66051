"""Whether samples reach the managed workspace, and whether Grafana found its sign-on provider."""

from collections.abc import Iterator
from urllib.parse import urlencode

from eks_gpu.core.versions import PROMETHEUS_STACK
from eks_gpu.live.kube.api import Kubernetes, name_of
from eks_gpu.live.results import Check, Result
from eks_gpu.live.verify.prometheus import OWN_PROMETHEUS, ask
from eks_gpu.plan.addons.grafana_sign_on import DISCOVERY_CONTAINER
from eks_gpu.plan.addons.managed_prometheus import QUEUE
from eks_gpu.plan.addons.oidc_discovery import OFF
from eks_gpu.spec.monitoring import MonitoringSpec
from eks_gpu.spec.prometheus_url import ServiceAddress

_KUBECTL = f"kubectl -n {PROMETHEUS_STACK.namespace}"
_MOST_SECONDS_BEHIND = 120  # as in the chart's alert


def check_monitoring_links(api: Kubernetes, spec: MonitoringSpec, *, url: str | None) -> Iterator[Result]:
    if spec.managed_prometheus:
        check = Check("prometheus", "remote write")
        yield from check.attempt(_remote_write(api, check, url or OWN_PROMETHEUS))
    if spec.grafana.oidc:
        check = Check("grafana", "single sign-on")
        yield from check.attempt(_sign_on(api, check))


def _remote_write(api: Kubernetes, check: Check, url: str | ServiceAddress) -> Iterator[Result]:
    def series(name: str) -> str:
        return f'prometheus_remote_storage_{name}{{remote_name="{QUEUE}"}}'

    def most(query: str) -> float | None:
        found = ask(api, url, f"/api/v1/query?{urlencode({'query': f'max({query})'})}", "result")
        return float(found[0]["value"][1]) if found else None

    logs = f"{_KUBECTL} logs statefulset/prometheus-{PROMETHEUS_STACK.name}-prometheus -c prometheus"
    sent = most(series("queue_highest_sent_timestamp_seconds")) or 0  # it has no series until a batch has gone
    # An older Prometheus has this figure only for all queues together.
    newest = most(
        f"{series('queue_highest_timestamp_seconds')} or prometheus_remote_storage_highest_timestamp_in_seconds"
    )
    # A batch that is refused for good counts as sent too.
    if most(f"rate({series('samples_failed_total')}[5m])"):
        yield check.failed("The workspace refuses samples. Prometheus's log says why.", logs)
    elif not newest:
        yield check.unknown("Prometheus has no figures of this queue yet. Try again in a minute.")
    elif newest - sent <= _MOST_SECONDS_BEHIND:
        yield check.ok("The workspace takes Prometheus's samples.")
    elif sent or most(series("samples_retried_total")):
        yield check.failed("Prometheus cannot reach the workspace, or is held back by it. Its log says why.", logs)
    else:
        yield check.unknown("Prometheus has sent nothing yet. Try again in a minute.")


def _sign_on(api: Kubernetes, check: Check) -> Iterator[Result]:
    endings = [
        (name_of(pod), status["state"]["terminated"].get("message", ""))
        for pod in api.pods(PROMETHEUS_STACK.namespace, {"app.kubernetes.io/name": "grafana"})
        for status in pod.get("status", {}).get("initContainerStatuses", [])
        if status["name"] == DISCOVERY_CONTAINER and status.get("state", {}).get("terminated", {}).get("exitCode") == 0
    ]
    if not endings:
        yield check.skipped("No pod of Grafana has asked the issuer for its endpoints.")
    for pod, trouble in endings:
        if trouble:
            tell = check.failed if trouble.startswith(OFF) else check.warning
            yield tell(f"{trouble} Remove the cause, and restart Grafana:", f"{_KUBECTL} delete pod {pod}")
        else:
            yield check.ok("Grafana has the issuer's endpoints. Sign in to try the client and its secret.")
