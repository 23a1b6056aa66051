"""Doctor and verify, on clusters that are given as objects by their paths."""

import base64
import gzip
import json

import pytest

from eks_gpu.live.doctor.existing.inhabitants import Inhabitants
from eks_gpu.live.doctor.existing.kserve import check_kserve as doctor
from eks_gpu.live.results import Status
from eks_gpu.live.verify.kserve import check_kserve as verify
from tests.live.doctor.test_existing_cluster import CRDS, Api, workload
from tests.support.findings import planned

DEPLOYMENTS = "/apis/apps/v1/deployments"
CERTIFICATES = {f"{CRDS}/certificates.cert-manager.io": {"spec": {}}}
CERT_MANAGER = CERTIFICATES | {
    DEPLOYMENTS: [workload(f"cert-manager-{part}", namespace="cert-manager") for part in ("controller", "cainjector")]
}
_RECORD = json.dumps({"config": {"global": {"eksGpuValuesDigest": "1"}}}).encode()
OUR_CERT_MANAGER = CERT_MANAGER | {
    "/api/v1/namespaces": [{"metadata": {"name": "cert-manager", "managedFields": [{"manager": "pulumi-kubernetes"}]}}],
    "/api/v1/namespaces/cert-manager/secrets": [
        {"data": {"release": base64.b64encode(base64.b64encode(gzip.compress(_RECORD)))}}
    ],
}


def complaints(results):
    return [one.message for one in results if one.status is not Status.OK]


@pytest.mark.parametrize(
    ("objects", "installs_cert_manager", "says"),
    [
        ({}, True, None),
        ({}, False, "lacks the CRD"),
        (CERT_MANAGER, True, "certManager: false"),
        (CERT_MANAGER, False, None),
        (CERTIFICATES, True, "came from elsewhere"),
        (CERTIFICATES, False, "No Deployment"),
        (OUR_CERT_MANAGER, True, None),
        (OUR_CERT_MANAGER, False, "this stack's own"),
        ({DEPLOYMENTS: [workload("kserve-controller", namespace="kubeflow")]}, True, "remove `install.kserve`"),
        ({f"{CRDS}/inferenceservices.serving.kserve.io": {"spec": {}}}, True, "came from elsewhere"),
        ({"/api/v1/namespaces": [{"metadata": {"name": "kserve"}}]}, True, "The namespace kserve exists"),
    ],
)
def test_doctor_on_a_cluster_with_or_without_either(objects, installs_cert_manager, says):
    install = {"kserve": True, "certManager": installs_cert_manager}
    plan, _ = planned(cluster={"existing": "shared", "name": "ours"}, install=install)

    found = complaints(doctor(Inhabitants(Api(objects), has_begun=True), plan))
    assert [says in message for message in found] == ([True] if says else [])


READY = {"status": {"conditions": [{"type": "Ready", "status": "True"}]}}
CONTROLLER = "/apis/apps/v1/namespaces/kserve/deployments/kserve-controller-manager"
CERTIFICATE = "/apis/cert-manager.io/v1/namespaces/kserve/certificates/serving-cert"
RUNTIME = "/apis/serving.kserve.io/v1alpha1/clusterservingruntimes/triton-p"
SERVICES = "/apis/serving.kserve.io/v1beta1/inferenceservices"


@pytest.mark.parametrize(
    ("changes", "says"),
    [
        ({}, None),
        ({CONTROLLER: {"status": {}}}, "no ready pod"),
        ({CERTIFICATE: None}, "no ready certificate"),
        ({RUNTIME: None}, "no such runtime"),
        ({RUNTIME: {"spec": {"containers": [{"image": "other:1"}]}}}, "differ from the plan"),
        ({SERVICES: {"items": [READY | {"metadata": {"name": "m", "namespace": "default"}}]}}, "no team's namespace"),
    ],
)
def test_verify_names_what_is_wrong(changes, says):
    plan, _ = planned(install={"kserve": True})
    well = {CONTROLLER: {"status": {"availableReplicas": 1}}, CERTIFICATE: READY}
    well[RUNTIME] = {"spec": plan.runtimes["triton-p"].spec()}

    assert [says in message for message in complaints(verify(Api(well | changes), plan))] == ([True] if says else [])
