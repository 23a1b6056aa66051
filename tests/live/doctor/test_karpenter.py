"""What doctor says of pools that Karpenter runs, or ran."""

import json
from contextlib import contextmanager
from datetime import UTC, datetime

import pytest
from botocore.stub import Stubber

from eks_gpu.live.doctor import karpenter_edits
from eks_gpu.live.doctor.deployed import Deployed
from eks_gpu.live.doctor.existing.clashes import check_clashes
from eks_gpu.live.doctor.existing.cluster import has_begun
from eks_gpu.live.doctor.existing.gaps import check_gaps
from eks_gpu.live.doctor.groups import karpenter_pools
from eks_gpu.live.doctor.inventory import listings
from eks_gpu.live.doctor.karpenter_account import check_karpenter_account
from eks_gpu.live.doctor.karpenter_instances import left_by_karpenter
from eks_gpu.live.doctor.quotas import check_vcpu_quotas
from eks_gpu.live.doctor.reservations import check_reservations
from eks_gpu.live.results import UnansweredError
from tests.live.doctor.test_existing_cluster import CRDS, complaints, workload
from tests.live.doctor.test_stubbed import ID, groups_of, quotas
from tests.support.account import CLUSTER, having
from tests.support.findings import one_pool

POOL = {"provisioner": "karpenter", "instanceType": "g6.2xlarge", "nodes": {"max": 4}}
FALLS_BACK = {"capacity": ["spot", "on-demand"]}
RESERVED = {"capacity": [{"reservation": ID}, "on-demand"], "zones": ["us-east-1a", "us-east-1b"]}


@pytest.fixture
def plan_with(plan_of):
    return lambda name="p", **keys: plan_of(f"{name}: {json.dumps(POOL | keys)}")


def pools_of(plan):
    return karpenter_pools(plan, groups_of(plan))


def instance(node_pool, **more):
    tags = [{"Key": "karpenter.sh/nodepool", "Value": node_pool}]
    return {"InstanceId": "i-1", "InstanceType": "g6.2xlarge", "Tags": tags, **more}


def test_a_new_stack_is_asked_nothing_about_a_node_group_for_the_pool(doctor):
    results = doctor(pools=f"p: {json.dumps(POOL | FALLS_BACK)}")

    assert having(results, "rebalancing") == []
    assert {"G and VT Spot vCPUs", "G and VT on-demand vCPUs"} <= {one["subject"] for one in having(results, "quota")}
    (role,) = (one for one in having(results, "service-role") if one["subject"] == "AWSServiceRoleForEC2Spot")
    assert "--aws-service-name spot.amazonaws.com" in role["commands"][0]


# 4 nodes of 8 vCPUs, and no extra ones for an update.
@pytest.mark.parametrize(
    ("spot", "on_demand", "statuses"), [(32, 32, ["ok", "ok"]), (0, 32, ["warning", "ok"]), (32, 31, ["ok", "failed"])]
)
def test_only_the_last_capacity_must_hold_the_whole_pool(aws, plan_with, spot, on_demand, statuses):
    groups = groups_of(plan_with(**FALLS_BACK))[1:]
    with quotas(aws, {"L-3819A6DF": spot, "L-DB2E81BA": on_demand}):
        assert [one.status for one in check_vcpu_quotas(aws, groups, cluster=CLUSTER, falling_back=["p"])] == statuses


@pytest.mark.parametrize(
    ("keys", "reservation", "status"),
    [
        (RESERVED, {}, "ok"),  # it is smaller than the pool, and in its second zone
        (RESERVED, {"State": "expired"}, "warning"),
        (RESERVED, {"AvailabilityZone": "us-east-1c"}, "failed"),
        ({"capacity": [{"reservation": ID}], "zones": ["us-east-1b"]}, {}, "failed"),
    ],
)
def test_a_reservation_need_not_hold_a_pool_that_falls_back(aws, plan_with, keys, reservation, status):
    usual = {"InstanceType": "g6.2xlarge", "AvailabilityZone": "us-east-1b", "State": "active"}
    usual |= {"TotalInstanceCount": 1, "AvailableInstanceCount": 1}
    with Stubber(aws.client("ec2")) as stub:
        stub.add_response("describe_capacity_reservations", {"CapacityReservations": [usual | reservation]})
        assert [one.status for one in check_reservations(aws, plan_with(**keys), None)] == [status]


def test_a_pinned_image_that_eks_never_published(aws, plan_with):
    plan = plan_with(amiRelease="1.36.2-20260101")
    with Stubber(aws.client("ssm")) as stub:
        stub.add_client_error("get_parameter", "ParameterNotFound")
        (result,) = check_karpenter_account(aws, plan, pools_of(plan), None)
    assert (result.status, "gpuPools.p.amiRelease" in result.message) == ("failed", True)


@pytest.mark.parametrize(("built", "commands"), [("2026-05-02", ()), ("2026-05-01", ("kubectl delete node n",))])
def test_busy_nodes_keep_an_old_image(aws, plan_with, built, commands):
    plan = plan_with()
    live = Deployed({}, {}, [instance(pools_of(plan)[0].name, ImageId="ami-old", PrivateDnsName="n")])
    days = {"ami-new": "2026-06-01", "ami-old": built}
    images = [{"ImageId": id_, "CreationDate": f"{day}T00:00:00.000Z"} for id_, day in days.items()]
    with Stubber(aws.client("ssm")) as ssm, Stubber(aws.client("ec2")) as ec2:
        ssm.add_response("get_parameter", {"Parameter": {"Value": "ami-new"}})
        ec2.add_response("describe_images", {"Images": images})
        (result,) = check_karpenter_account(aws, plan, pools_of(plan), live)
    assert result.commands == commands


@pytest.fixture
def edit(aws, plan_with, monkeypatch):
    def edit(before, after, *, more=(), is_reachable=True):
        (old,), new = pools_of(plan_with(**before)), plan_with(**after)
        metadata = {"name": old.name, "labels": {"eks-gpu/pool": "p"}, "creationTimestamp": datetime.now(UTC)}

        def running(*_):
            if not is_reachable:
                raise UnansweredError("No answer.")
            return [{"metadata": metadata, "spec": old.node_pool}]

        monkeypatch.setattr(karpenter_edits, "_running_node_pools", running)
        live = Deployed({"name": CLUSTER}, {}, [instance(old.name)] * 3 + list(more))
        results = karpenter_edits.check_karpenter_pools(aws, new, pools_of(new), live)
        return " ".join(f"{one.check} {one.status}: {one.message}" for one in results)

    return edit


@pytest.mark.parametrize(
    ("before", "after", "words"),
    [
        ({}, {"fallbackTypes": ["g6.4xlarge"], **FALLS_BACK}, "edit ok: Its NodePool stays. It has 3 nodes"),
        ({}, {"nodes": {"max": 2}}, "edit warning: It has 3 nodes, and Karpenter ends no busy one"),
        ({}, {"diskGib": 300}, "edit warning: A new NodePool will replace its 3 nodes"),
        (RESERVED, RESERVED | {"diskGib": 300}, "the old one goes first"),
        ({}, {"provisioner": "managed"}, "Set `gpuPools.p.nodes.min` to 3"),
        ({}, {"name": "other"}, "It is not in the stack file, so its 3 nodes will go"),
        ({}, {"taints": ["team=ads:NoSchedule"]}, "pods warning: A pod that does not tolerate the new taint team=ads"),
    ],
)
def test_edits(edit, before, after, words):
    assert words in edit(before, after)


def test_an_instance_whose_node_pool_is_gone_is_no_edit(edit):
    said = edit({}, {}, more=[instance("p-00000000")])
    assert "edit ok" in said
    assert "leftover warning: This g6.2xlarge has outlived its NodePool p-00000000" in said


def test_edits_are_told_without_the_clusters_api(edit):
    said = edit({}, {"diskGib": 300}, is_reachable=False)
    assert ("will replace its 3 nodes" in said, "pods could not check" in said) == (True, True)


def test_karpenter_takes_over_from_a_node_group(aws, plan_with, monkeypatch):
    monkeypatch.setattr(karpenter_edits, "_running_node_pools", lambda *_: [])
    plan, live = plan_with(), Deployed({"name": CLUSTER}, {"p": {"scalingConfig": {"desiredSize": 2}}})
    (result,) = karpenter_edits.check_karpenter_pools(aws, plan, pools_of(plan), live)
    assert (result.status, result.details) == ("warning", {"replaced": True})
    assert "deleted with its 2 nodes" in result.message


@contextmanager
def access_entries(aws, *owners):
    """One of a node role for each owner."""
    with Stubber(aws.client("eks")) as stub:
        stub.add_response("list_access_entries", {"accessEntries": list(owners)})
        for owner in owners:
            entry = {"type": "EC2_LINUX", "tags": {"eks-gpu:cluster": owner}}
            stub.add_response("describe_access_entry", {"accessEntry": entry})
        yield


@pytest.mark.parametrize(("owner", "expected"), [("first", True), ("another", False)])
def test_a_guest_with_no_launch_template_may_have_been_deployed(aws, owner, expected):
    with access_entries(aws, owner):
        assert has_begun(aws, "host", "first") is expected


def test_instances_and_templates_are_left_over_once_the_pools_have_gone(aws):
    def commands(owner="guest"):
        return [one.commands[0].split()[2] for one in left_by_karpenter(aws, "host", owner)]

    ec2 = aws.client("ec2")
    tags = [{"Key": "eks-gpu:cluster", "Value": "guest"}, {"Key": "karpenter.sh/nodepool", "Value": "p-0a1b2c3d"}]
    ec2.run_instances(
        ImageId="ami-12c6146b", MinCount=1, MaxCount=1, TagSpecifications=[{"ResourceType": "instance", "Tags": tags}]
    )
    ec2.create_launch_template(
        LaunchTemplateName="karpenter.k8s.aws/1",
        LaunchTemplateData={"ImageId": "ami-12c6146b"},
        TagSpecifications=[{"ResourceType": "launch-template", "Tags": tags}],
    )

    assert commands("another") == list(listings(aws, "guest")["launch templates"]()) == []
    with access_entries(aws, "guest"):
        assert commands() == []
    with access_entries(aws, "another"):
        assert commands() == ["terminate-instances", "delete-launch-template"]
    with Stubber(aws.client("eks")) as stub:
        stub.add_client_error("list_access_entries", "ResourceNotFoundException")
        assert commands() == ["terminate-instances", "delete-launch-template"]


SETTINGS = {"FEATURE_GATES": "ReservedCapacity=true,NodeOverlay=true", "PREFERENCE_POLICY": "Ignore"}
KINDS = ("nodepools.karpenter.sh", "nodeoverlays.karpenter.sh", "ec2nodeclasses.karpenter.k8s.aws")
THEIR_CRDS = {f"{CRDS}/{name}": {"spec": {}} for name in KINDS}


def their_karpenter(*args, tag="1.14.1", **changes):
    variables = {"KARPENTER_SERVICE": "karpenter", "INTERRUPTION_QUEUE": "theirs", **SETTINGS, **changes}
    env = [{"name": name, "value": value} for name, value in variables.items()]
    return workload("controller", *args, namespace="karpenter", tag=tag, env=env)


def test_their_karpenter_clashes_only_with_ours():
    there = {"deployments": [their_karpenter()], "objects": THEIR_CRDS}
    pool = one_pool(provisioner="karpenter")
    assert "install: {karpenter: false}" in complaints(check_clashes, **there, **pool)["karpenter"]
    assert "Auto Mode" in complaints(check_clashes, objects=THEIR_CRDS, **pool)["karpenter"]
    assert complaints(check_clashes, **there, **pool, install={"karpenter": False}) == {}
    assert complaints(check_clashes, **there) == complaints(check_clashes, deployments=[workload("controller")], **pool)


@pytest.mark.parametrize(
    ("running", "words"),
    [
        ([their_karpenter()], ""),
        ([], "runs no Karpenter"),
        ([their_karpenter(tag="1.6.3")], "It is 1.6. The pools need 1."),
        ([their_karpenter(tag="1.13.0")], "Overlays are alpha"),
        ([their_karpenter(tag="nightly")], "tells no version"),
        ([their_karpenter(FEATURE_GATES="NodeOverlay=false")], "featureGates.nodeOverlay: true"),
        ([their_karpenter("--feature-gates=NodeRepair=true")], "featureGates.nodeOverlay: true"),
        ([their_karpenter(PREFERENCE_POLICY="Respect")], "preferencePolicy: Ignore"),
        ([their_karpenter(INTERRUPTION_QUEUE="")], "interruptionQueue"),
    ],
)
def test_their_karpenter_must_suit_the_pools(running, words):
    keys = one_pool(provisioner="karpenter", capacity="spot") | {"install": {"karpenter": False}}
    said = " ".join(complaints(check_gaps, deployments=running, objects=THEIR_CRDS, **keys).values())
    assert words in said
    assert bool(said) is bool(words)
