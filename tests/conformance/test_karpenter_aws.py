"""Karpenter's AWS provider, run by the chart, on our EC2NodeClasses and against moto. Its instances become no nodes.

The tests share one stack, in this order, and the last takes it down.
"""

import base64
import json
from fnmatch import fnmatchcase

import pytest

from eks_gpu_sandbox.cloud import SOLD_OUT
from eks_gpu_sandbox.kube.api import dig, has_condition, labels_of
from eks_gpu_sandbox.nodes.node_pools import CAPACITY_LABEL, NODE_CLASS, NODE_POOL
from tests.conformance.karpenter_pools import Pools, deployed
from tests.conformance.test_nodeadm import understood
from tests.support.cluster import eventually
from tests.support.permissions import recorded_actions

pytestmark = pytest.mark.conformance

SLOT = {"nvidia.com/gpu": 1}
ONE_AWS_PROVIDER = {"replicas": 1, "controller": {"image": {"repository": "localhost/karpenter-aws"}}}


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    yield from deployed(tmp_path_factory, {"helmValues.karpenter": ONE_AWS_PROVIDER, "triton": None})


@pytest.fixture(scope="module")
def outputs(stack):
    return stack.outputs()


@pytest.fixture
def pools(stack, outputs):
    with Pools(stack, outputs) as pools:
        yield pools


@pytest.fixture(scope="module")
def statements(stack):
    policies = [one["inputs"] for one in stack.resources() if one["type"] == "aws:iam/rolePolicy:RolePolicy"]
    (role,) = {policy["role"] for policy in policies if "ec2:CreateFleet" in policy["policy"]}
    return [one for policy in policies if policy["role"] == role for one in json.loads(policy["policy"])["Statement"]]


def listed(value):
    return [value] if isinstance(value, str) else value


def allows(statements, action, resource, context):
    """IAM's rules, for the few operators in the role. `resource` is a kind of EC2's."""

    def holds(operator, key, wanted):
        if key not in context:
            return operator.endswith("IfExists") or operator.startswith("ForAllValues")
        return all(any(fnmatchcase(value, one) for one in listed(wanted)) for value in listed(context[key]))

    return any(
        action in listed(one["Action"])
        and any(arn.endswith(f":{resource}/*") for arn in listed(one["Resource"]))
        and all(holds(name, *pair) for name, pairs in one.get("Condition", {}).items() for pair in pairs.items())
        for one in statements
    )


def tagged(prefix, tags):
    return {f"aws:{prefix}Tag/{tag['Key']}": tag["Value"] for tag in tags}


def launched(pools, pool, count):
    def found():
        claims = [claim for claim in pools.claims(pool) if has_condition(claim, "Launched")]
        return claims if len(claims) >= count else None

    return eventually(found, 180)


def instance_of(stack, claim):
    found = stack.aws("ec2").describe_instances(InstanceIds=[claim["status"]["providerID"].rpartition("/")[2]])
    return found["Reservations"][0]["Instances"][0]


def launch_of(stack, claim):
    """The fleet that started a claim's instance, its launch template, and that template's data."""
    ec2, wanted = stack.aws("ec2"), instance_of(stack, claim)["InstanceId"]
    ((fleet, used),) = (
        (fleet, one["LaunchTemplateAndOverrides"]["LaunchTemplateSpecification"]["LaunchTemplateId"])
        for fleet in ec2.describe_fleets()["Fleets"]
        for one in fleet["Instances"]
        if wanted in one["InstanceIds"]
    )
    (template,) = ec2.describe_launch_templates(LaunchTemplateIds=[used])["LaunchTemplates"]
    (version,) = ec2.describe_launch_template_versions(LaunchTemplateId=used)["LaunchTemplateVersions"]
    return fleet, template, version["LaunchTemplateData"]


def test_every_node_class_and_pool_becomes_ready(pools):
    (fabric,) = pools.api.find(*NODE_CLASS, labels="eks-gpu/pool=fabric")
    pools.api.patch(fabric, {"spec": {"placementGroupSelector": None}})  # moto has no placement groups

    for kind in (NODE_CLASS, NODE_POOL):
        eventually(lambda kind=kind: [has_condition(one, "Ready") for one in pools.api.find(*kind)] == [True] * 5, 300)


def test_16_pods_start_4_spot_instances_that_the_role_may_start_and_end(stack, pools, statements):
    pools.submit("sliced", 16, SLOT)

    claims = launched(pools, "sliced", 4)
    expected = [(labels_of(one)[CAPACITY_LABEL], one["status"]["allocatable"]["nvidia.com/gpu"]) for one in claims]
    assert expected == [("spot", "4")] * 4
    fleet, template, data = launch_of(stack, claims[0])
    tags = instance_of(stack, claims[0])["Tags"]
    made = {one["ResourceType"]: one["Tags"] for one in data["TagSpecifications"]}
    for kind, given in (made | {"fleet": fleet["Tags"], "instance": tags}).items():
        assert allows(statements, "ec2:CreateFleet", kind, tagged("Request", given)), kind
    assert allows(statements, "ec2:CreateLaunchTemplate", "launch-template", tagged("Request", template["Tags"]))
    assert allows(statements, "ec2:DeleteLaunchTemplate", "launch-template", tagged("Resource", template["Tags"]))
    assert allows(statements, "ec2:TerminateInstances", "instance", tagged("Resource", tags))
    assert not allows(statements, "ec2:TerminateInstances", "instance", {})


def test_a_fabric_node_has_our_disks_interfaces_and_user_data(stack, pools, tmp_path):
    pools.submit("fabric", 1, {"nvidia.com/gpu": 8, "vpc.amazonaws.com/efa": 4, "hugepages-2Mi": "5120Mi", "cpu": 1})

    (claim,) = launched(pools, "fabric", 1)
    _, _, data = launch_of(stack, claim)
    (image,) = stack.aws("ec2").describe_images(ImageIds=[data["ImageId"]])["Images"]
    assert "/x86_64/nvidia/" in image["Name"]
    assert (data["MetadataOptions"]["HttpTokens"], data["MetadataOptions"]["HttpPutResponseHopLimit"]) == (
        "required",
        1,
    )
    (disk,) = data["BlockDeviceMappings"]
    assert (disk["DeviceName"], disk["Ebs"]["VolumeType"], disk["Ebs"]["Encrypted"]) == ("/dev/xvda", "gp3", True)
    efa = [one for one in data["NetworkInterfaces"] if one.get("InterfaceType") == "efa-only"]
    assert sorted(one["NetworkCardIndex"] for one in efa) == [0, 1, 2, 3]

    (file := tmp_path / "user-data").write_bytes(base64.b64decode(data["UserData"]))
    spec = understood(file)
    assert "echo from-the-user" in file.read_text()
    assert (spec["instance"]["localStorage"]["strategy"], spec["featureGates"]) == ("RAID0", {"FastImagePull": True})
    assert spec["kubelet"]["config"]["maxPods"] == int(claim["status"]["capacity"]["pods"])
    assert "nvidia.com/gpu" in {taint["key"] for taint in spec["kubelet"]["config"]["registerWithTaints"]}
    assert "eks-gpu/pool=fabric" in " ".join(spec["kubelet"]["flags"])


def test_on_demand_is_bought_when_ec2_refuses_spot(stack, pools):
    stack.sandbox.remember(SOLD_OUT, "spot")
    try:
        pools.submit("burst", 1, SLOT)
        (claim,) = launched(pools, "burst", 1)
    finally:
        stack.sandbox.remember(SOLD_OUT, None)

    assert labels_of(claim)[CAPACITY_LABEL] == "on-demand"


def test_an_interruption_reaches_karpenter_through_the_rule_and_the_queue(stack, pools):
    pools.submit("mig", 1, {"nvidia.com/mig-3g.40gb": 1})
    (claim,) = launched(pools, "mig", 1)
    detail = json.dumps({"instance-id": instance_of(stack, claim)["InstanceId"], "instance-action": "terminate"})

    event = {"Source": "aws.ec2", "DetailType": "EC2 Spot Instance Interruption Warning", "Detail": detail}
    stack.aws("events").put_events(Entries=[event])

    eventually(lambda: pools.api.current(claim) is None, 120)
    assert instance_of(stack, claim)["State"]["Name"] == "terminated"


def test_destroy_leaves_no_instance_or_launch_template(stack, pools, statements):
    pools.submit("batch", 1, {"cpu": 1})
    assert dig(launched(pools, "batch", 1)[0], "status.providerID")

    stack.pulumi("destroy", "--yes", "--skip-preview")

    ec2 = stack.aws("ec2")
    states = {one["State"]["Name"] for group in ec2.describe_instances()["Reservations"] for one in group["Instances"]}
    assert states == {"terminated"}
    assert ec2.describe_launch_templates()["LaunchTemplates"] == []
    made = recorded_actions(stack.sandbox, "karpenter.sh")
    assert {"ec2:CreateFleet", "ec2:TerminateInstances", "sqs:DeleteMessage"} <= made
    assert made - {action for one in statements for action in listed(one["Action"])} == set()
