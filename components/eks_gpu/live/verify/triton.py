"""Whether each Triton service runs as planned, and is ready."""

from collections.abc import Iterator

from eks_gpu.core import names
from eks_gpu.live.kube.api import Kubernetes, Object, condition, holds, name_of, why_not_ready
from eks_gpu.live.kube.set_definition import outdated_definition
from eks_gpu.live.kube.triton_pods import triton_pods, why_simulated
from eks_gpu.live.results import Check, Result
from eks_gpu.plan.serving.groups import SET_API, SET_KIND, WORKER_APP
from eks_gpu.plan.serving.service import ServicePlan


def check_triton(api: Kubernetes, service: ServicePlan) -> Iterator[Result]:
    check, namespace = Check("triton", service.name), service.spec.namespace
    if group := service.group:
        yield from outdated_definition(api, check)
        kind, path = SET_KIND, f"/apis/{SET_API}/namespaces/{namespace}/leaderworkersets/{group.name}"
    else:
        kind, path = "Deployment", f"/apis/apps/v1/namespaces/{namespace}/deployments/{service.name}"
    if (workload := api.find(path)) is None:
        yield check.failed(f"The namespace {namespace} has no such {kind}. Run `pulumi up`.")
        return
    spec = workload["spec"]
    template = (spec["leaderWorkerTemplate"]["workerTemplate"] if group else spec["template"])["spec"]
    if group and (size := spec["leaderWorkerTemplate"]["size"]) != group.nodes:
        yield check.failed(f"Its groups have {size} nodes, and the plan is {group.nodes}. Run `pulumi up`.")
    image, pool = template["containers"][0]["image"], template.get("nodeSelector", {}).get(names.POOL_LABEL)
    if (image, pool) != (service.image, service.pool.name):
        plan = f"{service.image} on {service.pool.name}"
        yield check.failed(f"It runs {image} on the pool {pool}, and the plan is {plan}. Run `pulumi up`.")
    wanted = max(service.spec.replicas.min, spec.get("replicas", 1))
    if not service.can_start:
        yield check.skipped("Its pool's Capacity Block is not running.")
    elif not wanted:
        yield check.skipped("It has no pod now.")
    else:
        pods = [*triton_pods(api, service), *(triton_pods(api, service, WORKER_APP) if group else ())]
        yield _readiness(check, service, workload, pods, wanted)


def _readiness(check: Check, service: ServicePlan, workload: Object, pods: list[Object], wanted: int) -> Result:
    unready = [pod for pod in pods if not holds(pod, "Ready")]
    if service.group:
        ready, unit = workload.get("status", {}).get("readyReplicas", 0), "groups"
        unready.sort(key=lambda pod: pod["status"]["phase"] == "Running")  # those that the others wait for come first
    else:
        ready, unit = len(pods) - len(unready), "pods"
    facts = f"{ready} of {wanted} {unit} ready." + "".join(
        f" {name_of(pod)} {why_not_ready(pod)}." for pod in unready[:3]
    )
    logs = [f"kubectl -n {service.spec.namespace} logs {name_of(pod)}{_unfinished_init(pod)}" for pod in unready[:1]]
    if not service.group and condition(workload, "Progressing").get("status") == "False":
        return check.failed(f"Its last update did not finish. {facts}", *logs)
    if any(map(_is_crashing, unready)):
        return check.failed(f"A pod keeps stopping. {facts}", *logs)
    if ready < max(1, service.spec.replicas.min):
        return check.failed(facts, *logs)
    if unready or ready < wanted:
        return check.warning(facts, *logs)
    if all(map(why_simulated, pods)):
        return check.skipped(f"Its pods are simulated, with no server: {why_simulated(pods[0])}.")
    return check.ok(facts)


def _unfinished_init(pod: Object) -> str:
    """The option that selects its log. The server has none until the models are copied."""
    containers = pod["status"].get("initContainerStatuses", [])
    return next((f" -c {container['name']}" for container in containers if not container.get("ready")), "")


def _is_crashing(pod: Object) -> bool:
    containers = [*pod["status"].get("initContainerStatuses", []), *pod["status"].get("containerStatuses", [])]
    states = (container.get("state", {}) for container in containers)
    return any(state.get("waiting", {}).get("reason") == "CrashLoopBackOff" for state in states)
