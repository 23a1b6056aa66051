"""The example `existing`, on a cluster whose owner runs the real autoscaler and Prometheus operator."""

import json
import shutil

import pytest

from eks_gpu_sandbox.helm import crds
from eks_gpu_sandbox.kube.api import Api
from eks_gpu_sandbox.simulation import simulator, summary
from tests.support.cluster import eventually
from tests.support.deployment import REPOSITORY, Deployment

pytestmark = pytest.mark.conformance

# Records that come and go by themselves.
_PASSING = {
    "events",
    "leases",
    "endpoints",
    "endpointslices",
    "componentstatuses",
    "ipaddresses",
    "controllerrevisions",
}


def cluster_objects(api):
    """Every object's identity, labels and generation, which counts the changes to its spec."""
    versions = [group["preferredVersion"]["groupVersion"] for group in api.request("GET", "/apis")["groups"]]
    found = {}
    for root in ("/api/v1", *(f"/apis/{version}" for version in versions if "metrics.k8s.io" not in version)):
        for kind in api.request("GET", root)["resources"]:
            if "list" in kind["verbs"] and kind["name"] not in _PASSING:
                for item in api.request("GET", f"{root}/{kind['name']}")["items"]:
                    about = item["metadata"]
                    key = kind["name"], about.get("namespace"), about["name"]
                    found[key] = about["uid"], about.get("generation"), about.get("labels")
    return found


def account_objects(guest):
    eks, ec2, iam = map(guest.aws, ("eks", "ec2", "iam"))
    return {
        "cluster": eks.describe_cluster(name="apps")["cluster"],
        "node groups": guest.node_groups(),
        "access": eks.list_access_entries(clusterName="apps")["accessEntries"],
        "add-ons": eks.list_addons(clusterName="apps")["addons"],
        "security groups": ec2.describe_security_groups()["SecurityGroups"],
        "subnets": {one["SubnetId"]: one.get("Tags") for one in ec2.describe_subnets()["Subnets"]},
        "templates": ec2.describe_launch_templates()["LaunchTemplates"],
        "roles": sorted(role["RoleName"] for role in iam.list_roles()["Roles"]),
        "providers": iam.list_open_id_connect_providers()["OpenIDConnectProviderList"],
        "buckets": guest.aws("s3").list_buckets()["Buckets"],
    }


def results(guest, command, *options, **more):
    return json.loads(guest.run("eks-gpu", command, "guest", "--json", *options, check=False, **more).stdout)["results"]


def failures(guest, command, *options, **more):
    # The machine that runs the tests need not have the AWS CLI.
    found = results(guest, command, *options, **more)
    return [one for one in found if one["status"] == "failed" and one["check"] != "aws-cli"]


@pytest.fixture(scope="module")
def guest(tmp_path_factory):
    """Not deployed yet. The tests run in order."""
    deployment = Deployment(tmp_path_factory.mktemp("guest").resolve(), "guest")
    shutil.copy(REPOSITORY / "examples/platforms/Pulumi.existing.yaml", deployment.stack_file)
    try:
        deployment.start_empty().pulumi("config")  # the sandbox makes its stand-ins before any such command
        yield deployment
    finally:
        deployment.stop()


@pytest.fixture(scope="module")
def api(guest):
    return Api(guest.sandbox.kubeconfig)


@pytest.fixture(scope="module")
def as_found(guest, api):
    def is_at_rest():
        simulator.settle(guest.sandbox)
        workloads = [one for kind in ("Deployment", "StatefulSet") for one in api.find("apps/v1", kind)]
        has_prometheus = any("prometheus-" in one["metadata"]["name"] for one in workloads)
        return has_prometheus and all(one["status"].get("readyReplicas") for one in workloads)

    eventually(is_at_rest, 300)
    return account_objects(guest), cluster_objects(api)


def test_doctor_finds_the_clashes_and_the_labels_and_then_nothing(guest, as_found):
    assert failures(guest, "doctor") == []

    with guest.edited({"install.autoscaler": None, "monitoring.labels": None}):
        found = {one["subject"]: one["message"] for one in failures(guest, "doctor")}

    assert found.keys() == {"cluster-autoscaler", "monitoring.labels"}
    assert '{"release": "metrics"}' in found["monitoring.labels"]


def test_it_deploys_and_serves_a_request(guest, as_found):
    guest.up()

    (answer,) = summary.collect(guest.sandbox, wait=300).inferences
    assert answer.model == "embedder"
    assert "error" not in answer.answer
    assert not [one for one in guest.resources() if one["type"] == "aws:eks/cluster:Cluster"]
    assert guest.preview() == {}


def test_the_owners_prometheus_takes_our_rules_and_monitors(guest):
    def checked():
        found = {one["subject"]: one["status"] for one in results(guest, "verify") if one["check"] == "prometheus"}
        return found if set(found.values()) == {"ok"} else None

    assert eventually(checked, 300).keys() == {"rules", "nvidia-dcgm-exporter", "triton encoder"}
    assert failures(guest, "verify") == []


def test_doctor_tells_the_stacks_things_from_the_owners(guest):
    assert failures(guest, "doctor") == []

    unrecorded = failures(guest, "doctor", "--state", "-", stdin='{"deployment": null}')

    groups = [one["subject"] for one in unrecorded if one["details"]["type"].startswith("aws:eks/")]
    assert sorted(subject.split(":")[1].partition("-")[0] for subject in groups) == ["arn", "shared"]


def test_a_destroy_leaves_the_account_and_the_cluster_as_they_were(guest, api, as_found):
    account, objects = as_found

    guest.pulumi("destroy", "--yes", "--skip-preview")

    assert account_objects(guest) == account

    def differences():
        simulator.settle(guest.sandbox)
        now = cluster_objects(api)
        return sorted((key for key in now.keys() | objects.keys() if now.get(key) != objects.get(key)), key=str)

    try:
        eventually(lambda: not differences(), 120)
    finally:
        assert differences() == []


def test_up_stops_before_it_takes_over_a_crd_that_a_destroy_would_delete(guest, api):
    theirs = crds.permissive("nfd.k8s-sigs.io", "v1alpha1", "NodeFeatureRule")
    crds.install(api, [theirs])
    before = api.current(theirs)["metadata"]

    refused = guest.up(check=False)
    guest.pulumi("destroy", "--yes", "--skip-preview")

    assert "had the CRD nodefeaturerules.nfd.k8s-sigs.io before this stack" in refused.stdout
    assert [api.current(theirs)["metadata"][key] for key in ("uid", "generation")] == [before["uid"], 1]
