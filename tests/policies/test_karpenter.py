"""The rules on Karpenter's objects, written by hand."""

import pytest

from eks_gpu_policies.rules import RULES
from eks_gpu_policies.values import UNKNOWN
from tests.support.policy_cases import TOLERATE_ALL, aws, container, declared, deployment, findings, k8s, pool, release

GPU, MIG = "nvidia.com/gpu", "nvidia.com/mig-1g.5gb"
TYPE, AWS = "node.kubernetes.io/instance-type", "karpenter.k8s.aws/instance-"
TAINT = {"key": GPU, "value": "true", "effect": "NoSchedule"}
EFA = [{"networkCardIndex": 0, "deviceIndex": 1, "interfaceType": "efa-only"}]


def require(key, *values, operator="In"):
    return {"key": key, "operator": operator, "values": list(values)}


def node_pool(*requirements, name="burst", labels=None, taints=(TAINT,), **spec):
    node = {"requirements": list(requirements), "taints": list(taints), "nodeClassRef": {"name": "nodes"}}
    template = {"metadata": {"labels": labels or {}}, "spec": node}
    return k8s("karpenter.sh/v1", "NodePool", name, metadata={"name": name}, spec={"template": template, **spec})


def typed(*types, **keys):
    return node_pool(require(TYPE, *types), **keys)


def node_class(links=(), **spec):
    inputs = {"metadata": {"name": "nodes"}, "spec": spec}
    return declared("kubernetes:karpenter.k8s.aws/v1:EC2NodeClass", "nodes", inputs, {"spec": links})


def overlay(capacity, *requirements, weight=1):
    spec = {"requirements": [*requirements] or [require("karpenter.sh/nodepool", "burst")], "capacity": capacity}
    return k8s("karpenter.sh/v1alpha1", "NodeOverlay", f"weight-{weight}", spec=spec | {"weight": weight})


def said(rule, *resources, **settings):
    return " ".join(message for _, message in findings(rule, *resources, **settings))


def gate(is_on):
    return release("karpenter", {"settings": {"featureGates": {"nodeOverlay": is_on}}})


SHARED, FOUR_WAYS = typed("g6.2xlarge", "g6.4xlarge", limits={GPU: "32"}), overlay({GPU: "4"})


@pytest.mark.parametrize(
    ("resources", "gpus"),
    [
        ([SHARED, FOUR_WAYS], 8),
        ([SHARED, FOUR_WAYS, gate(True)], 8),
        ([SHARED, FOUR_WAYS, gate(False)], 32),
        ([SHARED, FOUR_WAYS, release("karpenter")], 32),
        ([SHARED], 32),
        ([SHARED, overlay({GPU: "4"}, require("karpenter.sh/nodepool", "other"))], 32),
        ([SHARED, overlay({GPU: "4"}, require("team", "search"))], 32),
        ([SHARED, overlay({GPU: "4"}, require(TYPE, "g6.2xlarge"))], 32),  # the other type is counted whole
        ([SHARED, FOUR_WAYS, overlay({GPU: "2"}, weight=10)], 16),
        ([SHARED, FOUR_WAYS, pool("base", "g6.12xlarge", nodes=3)], 8 + 12),
        ([typed("p4d.24xlarge", limits={MIG: 112.0}), overlay({GPU: "0", MIG: "56"})], 16),
        ([typed("g6.xlarge", "g6.12xlarge", limits={"cpu": "1k"})], 250),  # a GPU for every 4 vCPUs
        ([typed("g6.12xlarge", replicas=3)], 12),
        ([typed("g6.12xlarge", limits={"nodes": "2"}), overlay({"nodes": "1"})], 8),
        ([node_pool(require(f"{AWS}family", "p5"), limits={GPU: 24, "nodes": 1})], 24),
    ],
)
def test_gpus_are_counted_from_the_limits_that_hold_in_a_burst(resources, gpus):
    assert said("gpu-limit", *resources, maxGpus=gpus) == ""
    assert f"can scale to {gpus} GPUs" in said("gpu-limit", *resources, maxGpus=gpus - 1)


@pytest.mark.parametrize(
    "resources",
    [
        [typed("g6.xlarge")],
        [typed("g6.xlarge", limits={"nodes": 2})],
        [typed("p4d.24xlarge", limits={GPU: 8}), overlay({GPU: "0", MIG: "56"})],
        [typed("p4d.24xlarge", limits={MIG: 56})],
        [node_pool()],
    ],
)
def test_a_pool_whose_gpus_nothing_limits(resources):
    assert "No limit holds this NodePool's GPUs" in said("gpu-limit", *resources)


def test_vcpus():
    general = require(f"{AWS}category", "c", "m")
    assert "Set cpu in spec.limits" in said("cpu-limit", node_pool(general))
    assert "scale to 100 vCPUs" in said("cpu-limit", node_pool(general, limits={"cpu": 100}), maxVcpus=99)
    assert said("cpu-limit", SHARED, maxVcpus=0) == said("gpu-limit", node_pool(general), maxGpus=0) == ""


@pytest.mark.parametrize("unknown", [typed("g6.xlarge", limits={GPU: UNKNOWN}), typed(UNKNOWN)])
def test_what_is_not_known_yet_is_noted_and_not_refused(unknown):
    ((severity, message),) = findings("gpu-limit", unknown)
    assert (severity, message.partition(":")[0]) == ("warning", "Not checked")


def test_types_are_read_from_any_requirement():
    rule, newer = "allowed-instance-types", require(f"{AWS}generation", "5", operator="Gt")
    assert said(rule, SHARED, allowed=["g6.2*"]).startswith("g6.4xlarge is not allowed")
    assert "such as g4dn." in said(rule, node_pool(require(f"{AWS}gpu-name", "t4")), allowed=["g6*"])
    assert "such as p" in said(rule, node_pool(require(f"{AWS}category", "p")), allowed=["p6*"])
    assert said(rule, node_pool(require(f"{AWS}category", "p"), newer), allowed=["p[6-9]*"]) == ""


def test_taints():
    rule, no_gpus = "gpu-nodes-tainted", require(f"{AWS}gpu-count", operator="DoesNotExist")
    assert "effect: NoSchedule}" in said(rule, typed("g6.xlarge", taints=[TAINT | {"effect": "PreferNoSchedule"}]))
    assert said(rule, SHARED) == said(rule, node_pool(no_gpus, taints=[])) == ""


@pytest.mark.parametrize(
    ("term", "is_refused"),
    [
        ({"alias": "al2023@v20260512"}, False),
        ({"id": "ami-0123456789abcdef0"}, False),
        ({"ssmParameter": "/aws/service/eks/optimized-ami/1.35/amazon-linux-2023/x86_64/nvidia/recommended/id"}, False),
        ({"ssmParameter": "/aws/service/eks/optimized-ami/1.35/amazon-linux-2023/arm64/standard/recommended/id"}, True),
        ({"name": "amazon-eks-node-al2023-x86_64-standard-1.35-*"}, True),
    ],
)
def test_drivers(term, is_refused):
    assert bool(said("gpu-nodes-have-driver", SHARED, node_class(amiSelectorTerms=[term]))) is is_refused


def test_pods_are_placed_on_node_pools():
    def asking(count, **selector):
        return deployment(container({GPU: count}), tolerations=TOLERATE_ALL, nodeSelector=selector)

    mps = typed("g6.xlarge", labels={"eks-gpu/sharing": "mps"})
    known = {"karpenter.sh/nodepool": "burst", "karpenter.sh/capacity-type": "spot", "kubernetes.io/arch": "amd64"}
    assert said("gpu-request-offered", mps, FOUR_WAYS, asking(1, **known)) == ""
    assert "burst has 4 of" in said("gpu-request-offered", mps, FOUR_WAYS, asking(5))
    assert "stay Pending" in said("gpu-request-offered", mps, asking(1, **{"karpenter.sh/nodepool": "other"}))
    assert "would start no node" in said("gpu-request-offered", mps, asking(1, **{"nvidia.com/gpu.present": "true"}))
    assert "can land on burst" in said("one-slot-on-shared-gpus", mps, FOUR_WAYS, asking(2))
    assert "Pool burst requires isolation" in said("gpu-isolation", mps, pools=["burst"])


def disk(**ebs):
    return {"blockDeviceMappings": [{"deviceName": "/dev/xvda", "ebs": ebs}]}


@pytest.mark.parametrize(
    ("rule", "settings", "good", "bad", "fix"),
    [
        ("disks-encrypted", {}, {}, disk(volumeSize="200Gi"), "spec.blockDeviceMappings.0.ebs.encrypted"),
        ("own-key-used", {"keys": ["ours"]}, disk(kmsKeyID="ours"), disk(encrypted=True), "ebs.kmsKeyID"),
        ("own-key-used", {"keys": ["ours"]}, disk(kmsKeyID="ours"), {}, "spec.blockDeviceMappings"),
        ("imdsv2-required", {}, {}, {"metadataOptions": {"httpTokens": "optional"}}, "spec.metadataOptions"),
        ("nodes-in-private-subnets", {}, {}, {"associatePublicIPAddress": True}, "spec.associatePublicIPAddress"),
        ("required-tags", {"keys": ["team"]}, {"tags": {"team": "search"}}, {}, "`spec.tags`"),
    ],
)
def test_a_node_class_is_judged_as_a_launch_template(rule, settings, good, bad, fix):
    assert said(rule, node_class(**good), **settings) == ""
    assert fix in said(rule, node_class(**bad), **settings)


def test_the_engine_still_checks_the_metadata_service_before_it_creates_a_resource():
    assert not RULES["imdsv2-required"].reads_stack


def test_subnets_are_found_by_dependency_and_by_tags():
    public = aws("ec2.Subnet", "open", mapPublicIpOnLaunch=True, tags={"tier": "public"})
    rule = "nodes-in-private-subnets"
    assert "open is public" in said(rule, public, node_class([public], subnetSelectorTerms=[{"id": UNKNOWN}]))
    assert "open is public" in said(rule, public, node_class(subnetSelectorTerms=[{"tags": {"tier": "*"}}]))
    assert said(rule, public, node_class(subnetSelectorTerms=[{"tags": {"tier": "private"}}])) == ""


def test_efa():
    subnets = [aws("ec2.Subnet", zone, availabilityZone=zone) for zone in ("us-east-1a", "us-east-1b")]
    one, two = (
        node_class(subnets[:n], networkInterfaces=EFA, subnetSelectorTerms=[{"id": UNKNOWN}] * n) for n in (1, 2)
    )
    by_tags = node_class(networkInterfaces=EFA, subnetSelectorTerms=[{"tags": {"tier": "private"}}])
    pinned = node_pool(require("topology.kubernetes.io/zone", "us-east-1a"))
    assert said("efa-single-zone", SHARED, one, *subnets) == said("efa-single-zone", pinned, two, *subnets) == ""
    assert all("may span several" in said("efa-single-zone", SHARED, each, *subnets) for each in (two, by_tags))
    group = aws("ec2.SecurityGroup", "fabric", ingress=[{"self": True, "protocol": "-1"}])
    assert "no egress rule" in said("efa-self-rules", group, node_class([group], networkInterfaces=EFA))
