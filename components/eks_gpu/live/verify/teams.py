"""What teams made before a rule or a pool changed. Admission never looks at an object that stays as it is."""
# mypy: allow-untyped-calls

import re
from collections.abc import Iterator, Mapping, Sequence

from kubernetes.utils import parse_quantity

from eks_gpu.core import names
from eks_gpu.live.kube.api import Kubernetes, Object, name_of
from eks_gpu.live.kube.workloads import untolerated
from eks_gpu.live.results import Check, Result, UnansweredError
from eks_gpu.plan.pools.base import BasePoolPlan
from eks_gpu.plan.teams.guards import GUARDS, RECHECK_ANNOTATION, WORKLOADS
from eks_gpu.plan.teams.quotas import SERVICE_ACCOUNT, SHARED_QUOTA, TeamPlan

_REFUSAL = re.compile(r"'eks-gpu-teams-[\w-]+' denied request: (.+?)\.*$", re.DOTALL)


def check_team(api: Kubernetes, team: TeamPlan, pools: Mapping[str, BasePoolPlan]) -> Iterator[Result]:
    check = Check("teams", team.namespace)
    quota = api.find(f"/api/v1/namespaces/{team.namespace}/resourcequotas/{SHARED_QUOTA}")
    if quota is None:
        yield check.failed(f"It has no quota {SHARED_QUOTA}. Run `pulumi up`.")
        return
    if team.policies and not _has_role(api, team):
        yield check.failed(f"It has no service account {SERVICE_ACCOUNT} with an IAM role. Run `pulumi up --refresh`.")
        return
    problems = [*_overdrawn(quota), *_stranded(api, team, pools)]
    yield from map(check.warning, problems)
    for problem in _refused_today(api, team):
        problems.append(problem)
        yield check.warning(problem)
    if not problems:
        yield check.ok("Its objects keep to its rules and quota, and fit their pools.")


def _has_role(api: Kubernetes, team: TeamPlan) -> bool:
    account = api.find(f"/api/v1/namespaces/{team.namespace}/serviceaccounts/{SERVICE_ACCOUNT}")
    return bool(account and account["metadata"].get("annotations", {}).get("eks.amazonaws.com/role-arn"))


def _overdrawn(quota: Object) -> Iterator[str]:
    status = quota.get("status", {})
    for resource, used in status.get("used", {}).items():
        if parse_quantity(used) > parse_quantity(most := status["hard"][resource]):
            yield f"It holds {used} of {resource} and may have {most}, so it gets no more. Raise the team's limit."


def _stranded(api: Kubernetes, team: TeamPlan, pools: Mapping[str, BasePoolPlan]) -> Iterator[str]:
    for _, title, item in _objects(api, team.namespace, WORKLOADS):
        if item["metadata"].get("ownerReferences") or _has_ended(item):
            continue
        pod = _pod_of(item["spec"])
        if not (name := pod.get("nodeSelector", {}).get(names.POOL_LABEL)):
            continue
        if name not in pools:
            yield f"{title} selects the pool {name}, which the stack does not have."
        elif name in team.closed_cpu_pools:
            yield f"{title} selects the pool {name}, so its new pods are refused. Add that to the team's `cpuPools`."
        elif misfit := _misfit(pod, pools[name]):
            output = "cpuPools" if name in team.cpu_pools else "pools"
            yield f"{title} {misfit}, so its pods find no node. Deploy it again from the output `{output}`."


def _has_ended(item: Object) -> bool:
    status = item.get("status", {})
    return "completionTime" in status or status.get("phase") in ("Succeeded", "Failed")


def _pod_of(spec: Object) -> Object:
    inner = spec.get("jobTargetRef") or (spec.get("jobTemplate") or spec.get("template") or {}).get("spec")
    return _pod_of(inner) if inner else spec


def _misfit(pod: Object, pool: BasePoolPlan) -> str | None:
    limits = [container.get("resources", {}).get("limits", {}) for container in pod["containers"]]
    asked = {name for each in limits for name in each if name.startswith("nvidia.com/") and parse_quantity(each[name])}
    if missing := asked - pool.slots_per_node.keys():
        return f"asks for {min(missing)}, which the pool {pool.name} does not offer"
    # EKS gives a pod a toleration for each extended resource that it asks for.
    tolerations = [*pod.get("tolerations", []), *({"key": name, "operator": "Exists"} for name in asked)]
    if taints := untolerated(pool, tolerations):
        return f"does not tolerate {taints[0].key}={taints[0].value} on the pool {pool.name}"
    return None


def _refused_today(api: Kubernetes, team: TeamPlan) -> Iterator[str]:
    """The API server is the judge, in a dry run."""
    guarded: dict[str, list[str]] = {}
    for guard in GUARDS:
        for version, kinds in guard.resources.items() if guard.lifted_by not in team.allowed else ():
            guarded[version] = [*dict.fromkeys([*guarded.get(version, []), *kinds])]
    for path, title, item in _objects(api, team.namespace, guarded):
        if _has_ended(item) or (item["metadata"].get("ownerReferences") and title.startswith(("Pod ", "ReplicaSet "))):
            continue
        try:
            api.rehearse_patch(path, {"metadata": {"annotations": {RECHECK_ANNOTATION: "true"}}})
        except UnansweredError as error:
            if refusal := _REFUSAL.search(str(error)):
                yield f"{title} would be refused if it were new. {refusal[1]}."
            elif error.code != "404":
                raise


def _objects(
    api: Kubernetes, namespace: str, resources: Mapping[str, Sequence[str]]
) -> Iterator[tuple[str, str, Object]]:
    """Each with its path and a title. A kind whose CRD is not installed has none."""
    for version, kinds in resources.items():
        for kind in kinds:
            path = f"/{'apis' if '/' in version else 'api'}/{version}/namespaces/{namespace}/{kind}"
            found = api.find(path) or {"items": []}
            for item in found["items"]:
                yield f"{path}/{name_of(item)}", f"{found['kind'].removesuffix('List')} {name_of(item)}", item
