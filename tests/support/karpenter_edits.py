"""The table of edits, for Karpenter's pools. They start from tests/data/Pulumi.karpenter-edits.yaml."""

from tests.support.edits import RULES, TRITON, Edit

START = "Pulumi.karpenter-edits.yaml"
OBJECTS = [f"{kind} burst.*" for kind in ("NodePool", "EC2NodeClass", "NodeOverlay")]
_POLICIES = ("AmazonEKSWorkerNodePolicy", "AmazonEC2ContainerRegistryPullOnly", "AmazonEKS_CNI_Policy")
_IDENTITY = [f"{kind} burst.karpenter" for kind in ("Role", "InstanceProfile", "AccessEntry")]
_EVENTS = ("health", "spot", "rebalance", "state", "reservation")
_KARPENTER = [
    *OBJECTS,
    *_IDENTITY,
    *(f"RolePolicyAttachment burst.karpenter-{policy}" for policy in _POLICIES),
    "RolePolicy burst.karpenter-pass",
    "Release karpenter-crd",
    "PodMonitor monitoring-karpenter",
    *(f"{kind} karpenter" for kind in ("Release", "Role", "RolePolicy", "Queue", "QueuePolicy")),
    *(f"{kind} karpenter-{event}" for kind in ("EventRule", "EventTarget") for event in _EVENTS),
]
_WATCHERS = ["Release monitoring-release", RULES]  # the alerts, and the node labels that they read
_MANAGED = [
    "NodeGroup burst.g6.2xlarge",
    "LaunchTemplate burst.time-slicing",
    "Tag burst.tag-owner",
    "Role burst-node",
    *(f"RolePolicyAttachment burst-node-{policy}" for policy in _POLICIES),
]

# fmt: off
KARPENTER_STEPS = [
    [
        Edit(
            "karpenter-limits", "With Karpenter, change `nodes.max` or `fallbackTypes`, or add on-demand to `capacity`",
            {
                "gpuPools.burst.nodes.max": 3, "gpuPools.burst.fallbackTypes": ["g6.4xlarge"],
                "gpuPools.burst.capacity": ["spot", "on-demand"],
            },
            update=["NodePool burst.*", RULES],
        ),
        Edit(
            "karpenter-tags", "With Karpenter, add to a pool's `tags`",
            {"gpuPools.burst.tags": {"owner": "search"}}, update=["EC2NodeClass burst.*", *_IDENTITY],
        ),
    ],
    [
        Edit(
            "karpenter-image",
            "With Karpenter, change `amiRelease` or anything else on the nodes",
            {"gpuPools.burst.amiRelease": "1.36.2-20261023"},
            create=OBJECTS, update=[TRITON], delete=OBJECTS, succeeds="burst",
        ),
    ],
    [
        Edit(
            "karpenter-off", "Remove `provisioner: karpenter`",
            {"gpuPools.burst.provisioner": None, "gpuPools.burst.capacity": "spot", "gpuPools.burst.amiRelease": None},
            create=_MANAGED, update=[TRITON, *_WATCHERS], delete=_KARPENTER, succeeds="burst",
        ),
    ],
    [
        Edit(
            "karpenter-on", "Set `provisioner: karpenter`",
            {"gpuPools.burst.provisioner": "karpenter"},
            create=_KARPENTER, update=[TRITON, *_WATCHERS], delete=_MANAGED, succeeds="burst",
        ),
    ],
]
# fmt: on

KARPENTER_EDITS = {edit.name: edit for step in KARPENTER_STEPS for edit in step}
