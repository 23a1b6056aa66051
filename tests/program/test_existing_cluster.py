"""The resources of a stack on a cluster that it does not own."""

import base64
import json
import re

import pytest

from eks_gpu.core.findings import RefusedError
from eks_gpu.offline.stand_ins import StandIns
from tests.support.mocks import declare_platform, named, the, waits_for

LABELS = {"release": "metrics"}
URL = "http://prometheus-operated.metrics.svc:9090"
OWN_CLUSTER = "urn:pulumi:test::eks-gpu::eks-gpu:index:GpuPlatform$eks-gpu:index:Cluster$aws:eks/cluster:Cluster"


@pytest.fixture(scope="module")
def guest():
    return declare_platform(
        cluster={"existing": "shared", "teams": {"a": {"roles": ["arn:aws:iam::210987654321:role/a"]}}},
        install={"monitoring": False},
        monitoring={"prometheusUrl": URL, "labels": LABELS, "gpuProcesses": True},
        gpuPools={"p": {"instanceType": "p4d.24xlarge", "fabric": "efa", "nodes": {"min": 0, "max": 2}}},
        triton={"t": {"pool": "p", "models": "models/example", "replicas": {"min": 1, "max": 2}}},
    )


def test_nothing_of_the_cluster_or_its_network_is_declared(guest):
    kinds = {resource.type.rpartition(":")[2] for resource in guest.resources if resource.custom}

    assert not kinds & {"Cluster", "Vpc", "Subnet", "Addon", "OpenIdConnectProvider", "Key", "LogGroup", "StorageClass"}
    group = the(guest, "NodeGroup").inputs
    assert (group["clusterName"], group["version"]) == ("shared", "1.36")
    assert the(guest, "AccessEntry").inputs["kubernetesGroups"] == ["eks-gpu:team:a"]
    assert (guest.outputs["clusterName"], guest.outputs["vpcId"]) == ("shared", "stand-in-vpc")


def test_tags_and_the_bucket_name_the_stack_since_the_cluster_may_be_another_stacks(guest):
    assert the(guest, "NodeGroup").inputs["tags"]["eks-gpu:cluster"] == "eks-gpu-test"
    assert the(guest, "Bucket").inputs["bucket"].startswith("eks-gpu-test-models-")


def test_every_rule_and_monitor_has_the_labels_that_the_users_prometheus_selects(guest):
    objects = [resource for resource in guest.resources if "monitoring.coreos.com" in resource.type]
    dcgm = the(guest, "Release", "gpu-operator").inputs["values"]["dcgmExporter"]["serviceMonitor"]

    assert sorted(one.inputs["kind"] for one in objects) == [*["PodMonitor"] * 2, "PrometheusRule", "ServiceMonitor"]
    assert all(LABELS.items() <= one.inputs["metadata"]["labels"].items() for one in objects)
    assert dcgm["additionalLabels"] == LABELS
    assert {one.inputs["metadata"]["labels"]["grafana_dashboard"] for one in named(guest, "ConfigMap", "dash")} == {"1"}
    assert the(guest, "ScaledObject").inputs["spec"]["triggers"][0]["metadata"]["serverAddress"] == URL
    assert guest.outputs["prometheusUrl"] == URL


def test_our_autoscaler_finds_and_may_size_only_our_groups(guest):
    on_our_group = the(guest, "Tag", "eks-gpu/stack").inputs["tag"]
    policy = json.loads(the(guest, "RolePolicy", "autoscaler").inputs["policy"])
    (sizing,) = (one for one in policy["Statement"] if "autoscaling:SetDesiredCapacity" in one["Action"])

    searched = the(guest, "Release", "autoscaler").inputs["values"]["autoDiscovery"]["tags"]
    assert f"eks-gpu/stack={on_our_group['value']}" in searched
    assert sizing["Condition"]["StringEquals"]["aws:ResourceTag/eks-gpu/stack"] == on_our_group["value"]


def test_every_namespace_is_the_stacks_own_so_that_a_destroy_removes_it(guest):
    made = {one.inputs["metadata"]["name"] for one in named(guest, "Namespace")}

    assert {one.inputs["namespace"] for one in named(guest, "Release")} - made == {"kube-system"}


def test_so_are_those_of_the_optional_charts():
    across_nodes = {"pool": "p", "backend": "vllm", "api": "openai", "models": "s3://acme-models/llm"}
    across_nodes |= {"nodes": 2, "gpus": 8}
    team = {"roles": ["arn:aws:iam::210987654321:role/a"], "pools": {"p": 8}}
    guest = declare_platform(
        cluster={"existing": "shared", "teams": {"a": team}},
        install={"training": True, "kserve": True},
        gpuPools={"p": {"instanceType": "p4d.24xlarge", "fabric": "efa", "nodes": 4}},
        triton={"llm": across_nodes},
    )
    made = {one.inputs["metadata"]["name"]: one for one in named(guest, "Namespace")}

    assert {"kueue-system", "kubeflow-system", "lws-system", "cert-manager", "kserve"} <= made.keys()
    for release in named(guest, "Release"):
        home = release.inputs["namespace"]
        assert home == "kube-system" or made[home].urn in waits_for(guest, release), release.name


def test_our_prometheus_gets_a_storage_class_that_is_not_the_clusters_default():
    rehearsal = declare_platform(cluster={"existing": "shared"})

    metadata = the(rehearsal, "StorageClass").inputs["metadata"]
    assert metadata == {"name": "eks-gpu-gp3"}
    assert {one.inputs["spec"]["storageClassName"] for one in named(rehearsal, "PersistentVolumeClaim")} == {
        "eks-gpu-gp3"
    }


def with_state(monkeypatch, state, tagged=None):
    answer = StandIns.call

    def call(self, args):
        if args.token == "pulumi:pulumi:readStackOutputs":
            return {"outputs": {"region": "us-east-1"} if state else {}}, []
        if args.token == "pulumi:pulumi:readStackResourceOutputs":
            assert state, "the engine would crash"
            return {"outputs": state}, []
        found, failures = answer(self, args)
        return found | (
            {"tags": {"eks-gpu:cluster": tagged}} if tagged and found.get("name") == tagged else {}
        ), failures

    monkeypatch.setattr(StandIns, "call", call)


def test_a_stack_with_a_cluster_of_its_own_cannot_switch(monkeypatch):
    with_state(monkeypatch, {f"{OWN_CLUSTER}::test": {"type": "aws:eks/cluster:Cluster", "outputs": {"name": "old"}}})

    with pytest.raises(RefusedError, match="a cluster of its own, old"):
        declare_platform(cluster={"existing": "shared"})


def test_nor_can_one_whose_first_up_failed_after_it_had_made_the_cluster(monkeypatch):
    with_state(monkeypatch, {}, tagged="eks-gpu-test")

    with pytest.raises(RefusedError, match="a cluster of its own, eks-gpu-test"):
        declare_platform(cluster={"existing": "shared"})


def test_a_guest_takes_the_other_features_too():
    key = "arn:aws:kms:us-east-1:111122223333:key/1234abcd-12ab-34cd-56ef-1234567890ab"
    https = {"hostname": "t.example.com", "hostedZoneId": "Z0123456789ABCDEFGHIJ"}
    guest = declare_platform(
        cluster={"existing": "shared"},
        install={"monitoring": False},
        kmsKey=key,
        registry="registry.example.com/mirror",
        monitoring={"gpuProcesses": True},
        gpuPools={"p": {"instanceType": "g6.xlarge", "amiId": "ami-0123456789abcdef0"}},
        triton={"t": {"pool": "p", "models": "s3://acme/t", "expose": https}},
    )

    template = the(guest, "LaunchTemplate").inputs
    assert template["blockDeviceMappings"][0]["ebs"]["kmsKeyId"] == key
    assert "stand-in.eks.invalid" in base64.b64decode(template["userData"]).decode()
    (exporter,) = the(guest, "DaemonSet", "processes").inputs["spec"]["template"]["spec"]["containers"]
    assert exporter["image"].startswith("registry.example.com/mirror/")
    # The owner may have a group t-internal, whose balancer we would then change.
    ingresses = [one.inputs for one in guest.resources if one.type.endswith(":Ingress")]
    (group,) = {one["metadata"]["annotations"]["alb.ingress.kubernetes.io/group.name"] for one in ingresses}
    assert re.fullmatch("t-internal-[0-9a-f]{8}", group)


def test_the_crds_to_delete_have_what_manage_crds_asks_of_one(guest):
    (template,) = the(guest, "Release", "gpu-operator").inputs["values"]["extraObjects"]
    assert re.search(r"kind: CustomResourceDefinition\n.*\n +spec: \{group: [a-z.]+, names: \{kind: \w+", template)
