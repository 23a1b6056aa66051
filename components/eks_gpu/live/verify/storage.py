"""Whether each namespace has its claim on a volume, and the claim is bound."""

import shlex
from collections.abc import Iterator

from eks_gpu.live.kube.api import Kubernetes, name_of
from eks_gpu.live.results import Check, Result
from eks_gpu.plan.platform import PlatformPlan
from eks_gpu.plan.storage.claims import STORAGE_LABEL
from eks_gpu.plan.storage.volume import VolumePlan

_RELEASE = '{"spec": {"claimRef": {"uid": null, "resourceVersion": null}}}'


def check_volume(api: Kubernetes, volume: VolumePlan, plan: PlatformPlan) -> Iterator[Result]:
    check, driver = Check("storage", volume.name), volume.kind.csi_driver
    services = [service.spec for service in plan.services.values() if volume.name in service.spec.volumes.values()]
    namespaces = sorted({*volume.spec.teams, *(service.namespace for service in services)})
    problems = [problem for namespace in namespaces for problem in _claims(api, check, namespace)]
    if not volume.spec.install_driver and api.find(f"/apis/storage.k8s.io/v1/csidrivers/{driver}") is None:
        problems.append(check.failed(f"The cluster has no driver {driver}. Install it, or remove `installDriver`."))
    yield from problems or [check.ok(f"Its claims are bound in: {', '.join(namespaces) or 'no namespace'}.")]


def _claims(api: Kubernetes, check: Check, namespace: str) -> Iterator[Result]:
    ours = f"labelSelector={STORAGE_LABEL}%3D{check.subject}"
    claims = api.get(f"/api/v1/namespaces/{namespace}/persistentvolumeclaims?{ours}")["items"]
    if any(claim.get("status", {}).get("phase") == "Bound" for claim in claims):
        return
    # A volume remembers a deleted claim, and binds no successor until it is told to forget.
    releases = [
        shlex.join(["kubectl", "patch", "pv", name_of(one), "--type", "merge", "--patch", _RELEASE])
        for one in api.get(f"/api/v1/persistentvolumes?{ours}")["items"]
        if one["spec"].get("claimRef", {}).get("namespace") == namespace and one["status"].get("phase") == "Released"
    ]
    state = "is not bound" if claims else "is missing"
    yield check.failed(f"Its claim in {namespace} {state}, which harms no data. Run:", *releases, "pulumi up --refresh")
