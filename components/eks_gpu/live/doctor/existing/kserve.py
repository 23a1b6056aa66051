"""KServe and cert-manager on a cluster that may have either already."""

from collections.abc import Iterator

from eks_gpu.core.versions import CERT_MANAGER, KSERVE, Chart
from eks_gpu.live.doctor.existing.inhabitants import Inhabitants
from eks_gpu.live.results import Check, Result
from eks_gpu.plan.kserve import GROUP
from eks_gpu.plan.platform import PlatformPlan

_CERTIFICATES = "certificates.cert-manager.io"


def check_kserve(there: Inhabitants, plan: PlatformPlan) -> Iterator[Result]:
    if KSERVE.name not in plan.addons:
        return
    yield _room_for(there, KSERVE, "kserve-controller", f"inferenceservices.{GROUP}", "remove `install.kserve`")
    if CERT_MANAGER.name in plan.addons:
        fix = "set `install: {certManager: false}`"
        yield _room_for(there, CERT_MANAGER, "cert-manager-controller", _CERTIFICATES, fix)
    else:
        yield _their_cert_manager(there)


def _room_for(there: Inhabitants, chart: Chart, program: str, crd: str, fix: str) -> Result:
    check, is_ours = Check("clash", chart.namespace), there.is_our_namespace(chart.namespace)
    if others := there.others(there.deployments, program, chart):
        return check.failed(f"The cluster runs {others[0]}, and a second would work against it. To keep it, {fix}.")
    if there.crd(crd) and not is_ours:
        return check.failed(
            f"The CRD {crd} came from elsewhere, and a destroy deletes ours with all of its objects. Delete that"
            f" project's CRDs if nothing uses them. Otherwise {fix}."
        )
    if chart.namespace in there.namespaces and not is_ours:
        return check.failed(
            f"The namespace {chart.namespace} exists, and the stack uses only namespaces that it makes and can delete."
            f" Delete it if it is empty. Otherwise {fix}."
        )
    return check.ok("The cluster has no other.")


def _their_cert_manager(there: Inhabitants) -> Result:
    check, fix = Check("missing", CERT_MANAGER.name), "Install it, or remove `install.certManager`."
    if not there.crd(_CERTIFICATES):
        return check.failed(f"The cluster lacks the CRD {_CERTIFICATES}, so `pulumi up` would fail at KServe. {fix}")
    if there.is_our_namespace(CERT_MANAGER.namespace):
        return check.failed(
            "The cluster's is this stack's own, so `pulumi up` would remove it with KServe's certificate. Remove"
            " `install.certManager`."
        )
    running = {part: there.others(there.deployments, f"cert-manager-{part}") for part in ("controller", "cainjector")}
    if absent := [f"cert-manager-{part}" for part, found in running.items() if not found]:
        # Only a warning, since an image can have any name.
        return check.warning(f"No Deployment has an image named {' or '.join(absent)}, and KServe needs it. {fix}")
    return check.ok(f"The cluster runs {running['controller'][0]}.")
