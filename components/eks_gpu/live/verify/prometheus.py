"""Whether Prometheus scrapes what the alerts and the autoscaling of Triton rely on."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from urllib.parse import urlencode

import urllib3

from eks_gpu.live.kube.api import Kubernetes, Object, fetch, holds, name_of, parsed
from eks_gpu.live.kube.triton_pods import triton_pods, why_simulated
from eks_gpu.live.results import Check, Result, UnansweredError
from eks_gpu.live.verify.nodes import nodes_of
from eks_gpu.live.verify.operators import daemons_for
from eks_gpu.plan.addons.gpu_operator import DCGM_EXPORTER
from eks_gpu.plan.addons.prometheus_stack import PROMETHEUS_URL
from eks_gpu.plan.platform import PlatformPlan
from eks_gpu.plan.serving import ServicePlan
from eks_gpu.plan.serving.engine_metrics import vllm_switch
from eks_gpu.plan.serving.load import TRTLLM_REQUESTS, VLLM_WHOLE_REQUEST
from eks_gpu.spec.prometheus_url import ServiceAddress, service_behind
from eks_gpu.spec.triton import Backend

OWN_PROMETHEUS = service_behind(PROMETHEUS_URL) or PROMETHEUS_URL

_TARGETS = "/api/v1/targets?state=active"
_STATE_METRICS = "kube-state-metrics"
_OUR_EXPORTERS = ("gpu-process-exporter", "efa-exporter")


def check_prometheus(
    api: Kubernetes, plan: PlatformPlan, nodes: Sequence[Object], *, url: str | None
) -> Iterator[Result]:
    is_ours = plan.spec.install.monitoring
    address = OWN_PROMETHEUS if is_ours else service_behind(plan.spec.monitoring.prometheus_url or "")
    if (way := url or address) is None:
        yield Check("prometheus", "server").skipped(
            "`monitoring.prometheusUrl` names no Service. Give --prometheus-url."
        )
        return
    try:
        targets = ask(api, way, _TARGETS, "activeTargets")
    except UnansweredError as error:
        if isinstance(way, str) or error.code not in ("404", "503"):  # no Service, or no ready pod behind it
            raise UnansweredError(f"{error} Give a --prometheus-url that this machine reaches.") from error
        yield Check("prometheus", "server").failed(
            f"It is not running. {error}", f"kubectl -n {way.namespace} get pods"
        )
        return

    def of_job(job: str, **labels: str) -> list[Object]:
        return [target for target in targets if {"job": job, **labels}.items() <= target["labels"].items()]

    if not is_ours:
        yield from _our_rules(api, way, has_nodes=any(nodes_of(name, nodes) for name in plan.pools))
    else:
        yield _scraped(_STATE_METRICS, [_STATE_METRICS], {one["labels"]["job"]: one for one in of_job(_STATE_METRICS)})
    gpu_nodes = [
        name_of(node)
        for name, pool in plan.pools.items()
        for node in nodes_of(name, nodes)
        if holds(node, "Ready") and DCGM_EXPORTER in daemons_for(pool, plan)
    ]
    by_node = {
        target["discoveredLabels"].get("__meta_kubernetes_pod_node_name"): target for target in of_job(DCGM_EXPORTER)
    }
    yield _scraped(DCGM_EXPORTER, gpu_nodes, by_node)
    for name, service in plan.services.items():
        # A pod that is still loading its models is a target that is down, and that is in order.
        ready = [name_of(pod) for pod in triton_pods(api, service) if holds(pod, "Ready") and not why_simulated(pod)]
        by_pod = {target["labels"].get("pod"): target for target in of_job("triton", namespace=service.spec.namespace)}
        yield _scraped(f"triton {name}", ready, by_pod)
        if service.spec.is_llm:
            scraped = [pod for pod in ready if by_pod.get(pod, {}).get("health") == "up"]
            yield check_engine(api, service, scraped, url=way)
    down = Counter(target["labels"].get("job", "") for target in targets if target["health"] == "down")
    for job in sorted(down.keys() - {_STATE_METRICS, DCGM_EXPORTER, "triton"}):
        if not (is_ours or job in _OUR_EXPORTERS):
            continue
        cause = next(
            target["lastError"]
            for target in targets
            if target["labels"].get("job", "") == job and target["health"] == "down"
        )
        yield Check("prometheus", job).warning(f"{down[job]} of its targets cannot be scraped: {cause}.")


def _our_rules(api: Kubernetes, way: str | ServiceAddress, *, has_nodes: bool) -> Iterator[Result]:
    """In the user's own Prometheus, which need not select them, nor have the series that they read."""

    def has(series: str) -> bool:
        return bool(ask(api, way, f"/api/v1/query?{urlencode({'query': series})}", "result"))

    check, wait = (
        Check("prometheus", "rules"),
        "If they are over two minutes old, `eks-gpu doctor` says what to change.",
    )
    if not has("gpu_pool:max_nodes:planned"):
        yield check.failed(f"Your Prometheus does not evaluate our rules. {wait}")
    elif has_nodes and not has("gpu_node:info"):
        yield check.failed(f"Our rules see no GPU node, since kube_node_labels lacks the pool's label. {wait}")
    else:
        yield check.ok("Your Prometheus evaluates our rules.")


def check_engine(api: Kubernetes, service: ServicePlan, pods: Sequence[str], *, url: str | ServiceAddress) -> Result:
    """Whether the LLM engine in each of these scraped pods reports. Its series exist before any request."""
    check, is_vllm = Check("prometheus", f"engine {service.name}"), service.spec.backend is Backend.VLLM
    if not pods:
        return check.skipped("No pod of it is scraped.")
    metric = f"{VLLM_WHOLE_REQUEST}_count" if is_vllm else TRTLLM_REQUESTS
    query = f'count by (pod, model) ({metric}{{namespace="{service.spec.namespace}",service="{service.name}"}})'
    try:
        found = [series["metric"] for series in ask(api, url, f"/api/v1/query?{urlencode({'query': query})}", "result")]
    except UnansweredError as error:
        return check.unknown(error)
    silent = ", ".join(sorted(set(pods) - {labels.get("pod") for labels in found}))
    if not silent:
        return check.ok(f"Every pod reports the load of {', '.join(sorted({labels['model'] for labels in found}))}.")
    if not is_vllm:
        return check.warning(
            f"TensorRT-LLM reports nothing in {silent}, as with its LLM API. No alert sees such a model's failures,"
            " and scaling sees part of its load at most."
        )
    # Only a warning: the image also runs Python models, which need none of this.
    return check.warning(
        f"vLLM reports nothing in {silent}, so {'its load starts no pod and ' if service.scaling else ''}no alert sees"
        f" its failures. Each vLLM model needs `{vllm_switch(service.triton_release)}` in its config.pbtxt,"
        " and no disable_log_stats in its model.json."
    )


def ask(api: Kubernetes, url: str | ServiceAddress, path: str, key: str) -> list[Object]:
    if isinstance(url, str):
        answer = parsed(fetch(urllib3.PoolManager(), "GET", url.rstrip("/") + path), url)
    else:
        service = f"{'https:' * (url.scheme == 'https')}{url.name}:{url.port}"
        answer = api.get(f"/api/v1/namespaces/{url.namespace}/services/{service}/proxy{url.path}{path}")
    try:
        return list(answer["data"][key])
    except (KeyError, TypeError):
        raise UnansweredError("The answer is not Prometheus's.") from None


def _scraped(subject: str, expected: Sequence[str], targets: Mapping[str, Object]) -> Result:
    check = Check("prometheus", subject)
    if not expected:
        return check.skipped("Nothing runs that it could scrape.")
    problems = [
        f"{name} is down: {targets[name]['lastError']}." if name in targets else f"It has no target for {name}."
        for name in expected
        if name not in targets or targets[name]["health"] == "down"
    ]
    if problems:
        return check.failed(" ".join(problems))
    if waiting := [name for name in expected if targets[name]["health"] != "up"]:
        return check.unknown(f"{', '.join(waiting)} has not been scraped yet. Try again in a minute.")
    return check.ok(f"{len(expected)} of {len(expected)} targets up.")
