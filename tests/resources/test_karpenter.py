"""The resources of Karpenter and of its pools, and their order."""

import json

import jsonschema
import pytest
import yaml

from eks_gpu import ClusterHandle, GpuNodePool, GpuPoolSpec, RefusedError, Triton, TritonSpec
from eks_gpu.resources.addons import karpenter_guard
from tests.support.company import KEY
from tests.support.karpenter_pools import KINDS, RESERVATION, every_kind, karpenter
from tests.support.mocks import declare, declare_platform, named, the, waits_for

IMAGES = "/aws/service/eks/optimized-ami/1.36/amazon-linux-2023"
THEIRS = ClusterHandle(
    name="theirs",
    version="1.35",
    region="us-east-1",
    subnets={"us-east-1a": "subnet-a"},
    security_group_id="sg-cluster",
    oidc_provider_arn="arn:aws:iam::210987654321:oidc-provider/oidc/X",
    oidc_issuer="https://oidc/X",
)


def spec(kind, pool):
    return the(every_kind(), kind, f"-{pool}.").inputs["spec"]


def closed(schema):
    """The API server would drop a field that the CRD does not have."""
    if isinstance(schema, list):
        return [closed(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    is_object = schema.get("type") == "object" and "properties" in schema
    return ({"additionalProperties": False} if is_object else {}) | {key: closed(item) for key, item in schema.items()}


@pytest.mark.parametrize("kind", KINDS)
def test_every_object_passes_the_real_crd(kind, upstream):
    crd = yaml.load((upstream / "crds" / f"{kind.lower()}.yaml").read_text(), yaml.CSafeLoader)["spec"]
    (version,) = crd["versions"]
    objects = named(every_kind(), kind)
    assert len(objects) == 4
    for one in objects:
        assert one.inputs["apiVersion"] == f"{crd['group']}/{version['name']}"
        jsonschema.Draft7Validator(closed(version["schema"]["openAPIV3Schema"])).validate(one.inputs)


@pytest.mark.parametrize(
    ("pool", "capacity", "limits"),
    [
        ("mps", {"nvidia.com/gpu": "4"}, {"nodes": "8", "nvidia.com/gpu": "32"}),
        (
            "mig",
            {"nvidia.com/gpu": "0", "nvidia.com/mig-1g.5gb": "24", "nvidia.com/mig-3g.20gb": "8"},
            {"nodes": "2", "nvidia.com/mig-1g.5gb": "48", "nvidia.com/mig-3g.20gb": "16"},
        ),
        ("efa", {"nvidia.com/gpu": "8", "hugepages-2Mi": "10256Mi"}, {"nodes": "1", "nvidia.com/gpu": "8"}),
        ("cpu", {}, {"nodes": "5", "cpu": "80"}),
    ],
)
def test_the_overlay_gives_the_slots_and_makes_a_burst_count_nodes(pool, capacity, limits):
    overlay, name = spec("NodeOverlay", pool), the(every_kind(), "NodePool", f"-{pool}.").inputs["metadata"]["name"]
    assert overlay["capacity"] == capacity | {"nodes": "1"}
    assert overlay["requirements"] == [{"key": "karpenter.sh/nodepool", "operator": "In", "values": [name]}]
    assert spec("NodePool", pool)["limits"] == limits


def test_only_an_empty_node_is_ever_taken_away():
    for pool in named(every_kind(), "NodePool"):
        disruption, node = pool.inputs["spec"]["disruption"], pool.inputs["spec"]["template"]["spec"]
        allowed = {reason: budget["nodes"] for budget in disruption["budgets"] for reason in budget["reasons"]}
        assert allowed == {"Drifted": "0", "Underutilized": "0", "Empty": "100%"}
        assert (disruption["consolidationPolicy"], node["expireAfter"]) == ("WhenEmpty", "Never")


def test_labels_taints_and_outputs_are_those_of_a_managed_group_but_for_the_mig_state():
    group, template = the(every_kind(), "NodeGroup", "-managed.").inputs, spec("NodePool", "mig")["template"]
    outputs, own = every_kind().outputs, {"eks-gpu/pool": "", "eks-gpu/generation": ""}

    assert template["metadata"]["labels"] | own == group["labels"] | own
    assert [taint | {"effect": "NO_SCHEDULE"} for taint in template["spec"]["taints"]] == group["taints"]
    assert outputs["pools"]["mig"] == outputs["pools"]["managed"] | {"nodeSelector": {"eks-gpu/pool": "mig"}}
    assert outputs["nodeGroups"].keys() == {"managed"}


def test_triton_selects_only_labels_that_karpenter_knows_of():
    selector = the(every_kind(), "Deployment", "triton").inputs["spec"]["template"]["spec"]["nodeSelector"]
    assert selector.keys() == {"eks-gpu/pool", "eks-gpu/generation"}
    assert selector.items() <= spec("NodePool", "mig")["template"]["metadata"]["labels"].items()


def test_each_pool_gets_its_image():
    assert {pool: spec("EC2NodeClass", pool)["amiSelectorTerms"] for pool in ("mps", "mig", "efa", "cpu")} == {
        "mps": [{"ssmParameter": f"{IMAGES}/x86_64/nvidia/recommended/image_id"}],
        "mig": [
            {"ssmParameter": f"{IMAGES}/x86_64/nvidia/amazon-eks-node-al2023-x86_64-nvidia-1.36-v20261023/image_id"}
        ],
        "efa": [{"id": "ami-0123456789abcdef0"}],
        "cpu": [{"ssmParameter": f"{IMAGES}/arm64/standard/recommended/image_id"}],
    }


def test_disks_tags_and_metadata():
    local, remote = spec("EC2NodeClass", "mps"), spec("EC2NodeClass", "cpu")
    (root,) = remote["blockDeviceMappings"]

    assert {"volumeSize": "100Gi", "throughput": 600, "encrypted": True, "kmsKeyID": KEY}.items() <= root["ebs"].items()
    assert (local["instanceStorePolicy"], "instanceStorePolicy" in remote) == ("RAID0", False)
    assert "FastImagePull: true" in local["userData"]
    assert {"site": "one", "owner": "search", "eks-gpu:environment": "dev"}.items() <= local["tags"].items()
    assert {"httpTokens": "required", "httpPutResponseHopLimit": 1}.items() <= local["metadataOptions"].items()


def test_an_efa_pool_has_its_interfaces_in_one_zone_and_one_placement_group():
    node_class = spec("EC2NodeClass", "efa")
    kinds = [interface["interfaceType"] for interface in node_class["networkInterfaces"]]

    assert kinds == ["interface"] + ["efa-only"] * 32
    assert len(node_class["subnetSelectorTerms"]) == 1
    assert {"id": every_kind().outputs["efaSecurityGroupIds"]["efa"]} in node_class["securityGroupSelectorTerms"]
    assert node_class["placementGroupSelector"]["name"].startswith(the(every_kind(), "PlacementGroup").name)
    assert "vm.nr_hugepages" in node_class["userData"]


def test_a_reservation_is_named_and_is_emptied_before_a_successor_needs_it():
    requirements = {one["key"]: one["values"] for one in spec("NodePool", "mig")["template"]["spec"]["requirements"]}

    assert requirements["karpenter.sh/capacity-type"] == ["reserved", "on-demand"]
    assert spec("EC2NodeClass", "mig")["capacityReservationSelectorTerms"] == [{"id": RESERVATION}]
    first = [one.name for one in named(every_kind(), "NodePool") if one.options.get("deleteBeforeReplace")]
    assert first == ["test-mig.reserved"]


def test_all_that_ends_an_instance_outlasts_the_node_pool():
    stack = every_kind()
    needed = [
        *(the(stack, kind, "-mps.") for kind in ("NodeOverlay", "EC2NodeClass", "InstanceProfile", "AccessEntry")),
        *named(stack, "Release", "karpenter"),
        *named(stack, "RolePolicy", "test-karpenter"),
        *named(stack, "Route", "private"),
        the(stack, "RolePolicy", "-mps."),
        the(stack, "Queue"),
        the(stack, "NodeGroup", "system"),
        the(stack, "OpenIdConnectProvider"),
    ]
    assert {one.urn for one in needed} <= waits_for(stack, the(stack, "NodePool", "-mps."))
    assert the(stack, "NodePool", "-mig.").urn in waits_for(stack, the(stack, "Deployment", "triton"))
    crds, controller = sorted(named(stack, "Release", "karpenter"), key=lambda one: one.name, reverse=True)
    assert crds.urn in waits_for(stack, controller)


def test_the_controller_passes_only_the_pools_roles_and_ends_only_this_clusters_nodes():
    stack = every_kind()
    statements = [
        statement
        for policy in named(stack, "RolePolicy", "karpenter")
        for statement in json.loads(policy.inputs["policy"])["Statement"]
    ]

    def granting(action):
        return [one for one in statements if action == one["Action"] or action in list(one["Action"])]

    joining = {one.inputs["principalArn"] for one in named(stack, "AccessEntry") if one.inputs["type"] == "EC2_LINUX"}
    assert len(joining) == 4
    assert {one["Resource"] for one in granting("iam:PassRole")} == joining
    (ending,) = granting("ec2:TerminateInstances")
    assert ending["Condition"]["StringEquals"] == {"aws:ResourceTag/kubernetes.io/cluster/eks-gpu-test": "owned"}
    assert [one["Resource"] for one in granting("kms:CreateGrant")] == [KEY]
    assert granting("iam:CreateInstanceProfile") == []


def test_the_controller_may_pass_a_role_before_its_instance_profile_exists():
    stack = every_kind()
    assert the(stack, "RolePolicy", "-mps.").urn in waits_for(stack, the(stack, "InstanceProfile", "-mps."))


def test_the_queue_is_the_one_that_karpenter_reads_and_only_our_rules_write_to_it():
    stack = every_kind()
    (controller,) = (one for one in named(stack, "Release") if one.inputs["name"] == "karpenter")
    (allowed,) = (
        one for one in json.loads(the(stack, "QueuePolicy").inputs["policy"])["Statement"] if one["Effect"] == "Allow"
    )

    assert controller.inputs["values"]["settings"]["interruptionQueue"] == the(stack, "Queue").inputs["name"]
    assert len(allowed["Condition"]["ArnEquals"]["aws:SourceArn"]) == len(named(stack, "EventTarget")) == 5
    assert {one.inputs["arn"] for one in named(stack, "EventTarget")} == {allowed["Resource"]}


def test_with_the_owners_karpenter_only_the_pool_is_declared():
    stack = declare_platform(cluster={"existing": "theirs"}, install={"karpenter": False}, gpuPools={"p": karpenter()})

    assert [len(named(stack, kind)) for kind in (*KINDS, "InstanceProfile")] == [1, 1, 1, 1]
    assert named(stack, "Queue") + named(stack, "Release", "karpenter") + named(stack, "RolePolicy", "karpenter") == []
    assert the(stack, "NodePool").provider.startswith(stack.of_type("pulumi:providers:kubernetes")[0].urn)


def test_karpenter_is_not_uninstalled_under_its_pools(monkeypatch):
    state = {one.urn: {} for one in every_kind().resources}
    monkeypatch.setattr(karpenter_guard, "own_state", lambda: state)

    with pytest.raises(RefusedError, match="end the instances of burst"):
        declare_platform(install={"karpenter": False}, gpuPools={"burst": karpenter()})
    assert named(declare_platform(install={"karpenter": False}), "Release", "karpenter") == []


def test_a_pool_and_a_service_that_are_used_alone_agree_on_the_nodes():
    def program():
        pool = GpuNodePool("p", GpuPoolSpec(instance_type="g6.xlarge", provisioner="karpenter"), cluster=THEIRS)
        Triton("t", TritonSpec(pool="p", models="s3://acme-models/m"), pool=pool, cluster=THEIRS)

    stack = declare(program)
    selector = the(stack, "Deployment").inputs["spec"]["template"]["spec"]["nodeSelector"]
    assert selector.items() <= the(stack, "NodePool").inputs["spec"]["template"]["metadata"]["labels"].items()
    assert the(stack, "EC2NodeClass").inputs["spec"]["subnetSelectorTerms"] == [{"id": "subnet-a"}]


def test_a_pool_that_is_used_alone_must_know_the_clusters_version():
    pool, cluster = GpuPoolSpec(instance_type="g6.xlarge", provisioner="karpenter"), THEIRS.given(version="")
    with pytest.raises(RefusedError, match="needs version"):
        declare(lambda: GpuNodePool("p", pool, cluster=cluster.given(live_version="1.35")))
