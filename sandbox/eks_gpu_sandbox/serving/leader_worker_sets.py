"""The least of LeaderWorkerSet that puts a set's pods before the scheduler. No group is replaced as a whole."""

from eks_gpu.plan.serving.groups import SET_API, SET_KIND, SET_SUFFIX
from eks_gpu_sandbox.kube.api import Api, Object, dig, has_condition, now, reference
from eks_gpu_sandbox.serving.triton import LABELS
from eks_gpu_sandbox.state import Sandbox


def unready(api: Api) -> list[str]:
    """The services whose groups are not all ready and up to date."""
    sets = api.find(SET_API, SET_KIND, labels=LABELS)
    return [item["metadata"]["name"].removesuffix(SET_SUFFIX) for item in sets if not is_available(item)]


def is_available(item: Object) -> bool:
    return has_condition(item, "Available") and dig(item, "status.observedGeneration") == item["metadata"]["generation"]


def stand_in_for_the_controller(sandbox: Sandbox, api: Api) -> None:
    for item in api.find(SET_API, SET_KIND):
        if "deletionTimestamp" in item["metadata"]:
            continue
        sandbox.note("simulated", SET_KIND, "leaders and workers are two StatefulSets, and do not fail together")
        metadata, group = item["metadata"], item["spec"]["leaderWorkerTemplate"]
        scaled = api.find("keda.sh/v1alpha1", "ScaledObject", metadata["namespace"])
        least = [one["spec"] for one in scaled if one["spec"]["scaleTargetRef"]["name"] == metadata["name"]]
        groups = max([dig(item, "spec.replicas", 1), *(spec.get("minReplicaCount", 0) for spec in least)])
        leader = group.get("leaderTemplate", group["workerTemplate"])
        leaders = api.apply(_pods(item, "", leader, groups))
        workers = api.apply(_pods(item, "-worker", group["workerTemplate"], groups * (group.get("size", 1) - 1)))
        is_ready = all(map(_is_rolled_out, (leaders, workers)))
        if is_ready != is_available(item):
            verdict = {"type": "Available", "status": str(is_ready), "reason": "Simulated", "message": ""}
            status = {
                "observedGeneration": metadata["generation"],
                "readyReplicas": groups if is_ready else 0,
                "conditions": [verdict | {"lastTransitionTime": now()}],
            }
            api.patch(item, {"status": status}, "status")


def _pods(owner: Object, suffix: str, template: Object, count: int) -> Object:
    name, namespace, uid = (owner["metadata"][key] for key in ("name", "namespace", "uid"))
    labels = dig(template, "metadata.labels", {}) | {"sandbox.eks-gpu/set": name + suffix}
    item = reference("apps/v1", "StatefulSet", name + suffix, namespace)
    item["metadata"]["ownerReferences"] = [
        {"apiVersion": SET_API, "kind": SET_KIND, "name": name, "uid": uid, "blockOwnerDeletion": True}
    ]
    spec = {
        "replicas": count,
        "podManagementPolicy": "Parallel",
        "selector": {"matchLabels": {"sandbox.eks-gpu/set": name + suffix}},
        "template": template | {"metadata": dig(template, "metadata", {}) | {"labels": labels}},
    }
    return item | {"spec": spec}


def _is_rolled_out(pods: Object) -> bool:
    counts = {dig(pods, f"status.{count}", 0) for count in ("replicas", "readyReplicas", "updatedReplicas")}
    is_seen = dig(pods, "status.observedGeneration") == pods["metadata"]["generation"]
    return bool(is_seen and counts == {pods["spec"]["replicas"]})
