"""A whole run of doctor for a stack that is a guest in an existing cluster, on moto."""

import json

import pytest
from moto.eks.models import eks_backends

from eks_gpu.live.kube import connection
from eks_gpu.live.results import UnansweredError
from tests.support.account import OURS, having, make_vpc

GUEST = "eks-gpu:cluster: {existing: shared}"
ROLE = "arn:aws:iam::123456789012:role/any"


@pytest.fixture(scope="module", autouse=True)
def shared_cluster(aws):
    (vpc, subnets), eks = make_vpc(aws), aws.client("eks")
    network = {"subnetIds": subnets, "endpointPrivateAccess": True}
    eks.create_cluster(name="shared", version="1.35", roleArn=ROLE, resourcesVpcConfig=network)
    eks_backends["123456789012"]["us-east-1"].clusters["shared"].resources_vpc_config["vpcId"] = vpc  # as EKS adds it
    for name, tags in (("theirs", {}), ("ours", {tag["Key"]: tag["Value"] for tag in OURS})):
        eks.create_nodegroup(clusterName="shared", nodegroupName=name, nodeRole=ROLE, subnets=subnets, tags=tags)
    ours = [{"ResourceType": "launch-template", "Tags": OURS}]
    aws.client("ec2").create_launch_template(
        LaunchTemplateName="p", LaunchTemplateData={"InstanceType": "g5.xlarge"}, TagSpecifications=ours
    )


@pytest.fixture(autouse=True)
def closed_api(monkeypatch):
    def refuse(cluster, *_):
        raise UnansweredError(f"{cluster} is private.")

    monkeypatch.setattr(connection, "connect_to_stack", refuse)


def test_a_guest_is_checked_on_the_cluster_that_it_names(doctor):
    results = doctor(GUEST)

    assert "shared is private" in having(results, "admin", "failed")[0]["message"]
    assert [one["subject"] for one in having(results, "cluster", "ok")] == ["shared"]
    assert [one["subject"] for one in having(results, "leftover", "not checked")] == ["shared"]


def test_only_what_a_guest_added_to_the_cluster_can_be_unrecorded(doctor, tmp_path):
    (state := tmp_path / "state.json").write_text(json.dumps({"deployment": {}}))
    found = having(doctor(GUEST, "--state", state), "unrecorded", "failed")

    assert [one["subject"] for one in found if one["details"]["type"].startswith("aws:eks/")] == ["shared:ours"]
