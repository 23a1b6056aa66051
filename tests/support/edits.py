"""Everyday edits, and all that each may do. The sandbox tests and the table in docs/guides/change.md read this.

A resource is written as its kind and its name without the stack's. The edits are made in order, to the stack in
tests/data/Pulumi.edits.yaml, and none is undone. Those of one step go in one `pulumi up` and share no resource.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import yaml

from tests.support.kserve_edits import KSERVE

OPERATIONS = ("create", "update", "replace", "delete")


@dataclass(frozen=True)
class Edit:
    name: str
    says: str
    keys: Mapping[str, object] = field(default_factory=dict)  # by dotted path; None removes a key
    also: Callable[..., None] | None = None  # what happens outside those keys; takes the Deployment
    create: Sequence[str] = ()
    update: Sequence[str] = ()  # here and in `replace`, a pattern stands for all that it matches
    replace: Sequence[str] = ()
    delete: Sequence[str] = ()
    rolls: Sequence[str] = ()  # pools that keep their node group and get new nodes
    succeeds: str | None = None  # the pool that gets a new node group
    old_goes_first: bool = False
    sizes: Mapping[str, int] = field(default_factory=dict)  # of pools, afterwards
    refused: str | None = None  # how the first `up` fails; the step that doctor gives then cures it
    refresh: bool = False  # for edits that depend on what happened in AWS


def _autoscaler_grows(pool, size):
    def grow(deployment):
        (group,) = (group for group in deployment.node_groups() if group["labels"].get("eks-gpu/pool") == pool)
        deployment.aws("eks").update_nodegroup_config(
            clusterName=group["clusterName"], nodegroupName=group["nodegroupName"], scalingConfig={"desiredSize": size}
        )

    return grow


def _reverse_pools(deployment):
    pools = yaml.safe_load(deployment.stack_file.read_text())["config"]["eks-gpu:gpuPools"]
    deployment.edit({"gpuPools": dict(reversed(pools.items()))})


def _offer_in_another_zone(deployment):
    deployment.sandbox.remember("offerings", {"p4de.24xlarge": {"us-east-1a": "use1-az6"}})


def _change_a_model(deployment):
    with (deployment.root / "models/example/encoder/1/model.py").open("a") as model:
        model.write("# retrained\n")


RULES = "PrometheusRule monitoring-rules"  # holds each pool's size, slots and price
OPERATOR = ["Release gpu-operator", "ClusterPolicyPatch gpu-operator"]  # hold each kind of sharing that a pool uses
TRITON = "Deployment triton-example"
PLAIN, SHARED = "NodeGroup plain.g6.xlarge", "NodeGroup shared.g6.xlarge"
OWN_AMI = "LaunchTemplate shared.mps-4.ami"
TAGGED = [
    f"{kind} *"
    for kind in (
        *("Vpc", "Subnet", "RouteTable", "InternetGateway", "NatGateway", "Eip", "VpcEndpoint"),
        *("SecurityGroupIngressRule", "Cluster", "Key", "LogGroup", "OpenIdConnectProvider", "AccessEntry", "Addon"),
        *("Role", "LaunchTemplate", "NodeGroup", "Bucket"),
    )
]
_EXTRA_POOL = [
    "NodeGroup extra.g5.xlarge",
    "LaunchTemplate extra.whole",
    "Role extra-node",
    "RolePolicyAttachment extra-node-AmazonEKSWorkerNodePolicy",
    "RolePolicyAttachment extra-node-AmazonEC2ContainerRegistryPullOnly",
    "RolePolicyAttachment extra-node-AmazonEKS_CNI_Policy",
]
_NEW_ZONE = [
    *(f"{kind} {side}-use1-az2" for kind in ("Subnet", "RouteTableAssociation") for side in ("public", "private")),
    "RouteTable private-use1-az2",
    "Route private-use1-az2",
]
_MOUNT = [f"{kind} storage-weights.inference" for kind in ("PersistentVolume", "PersistentVolumeClaim")]
_MOUNT_POLICY = "RolePolicy storage-weights-*"
_EFS = [
    "Addon aws-efs-csi-driver",
    *(
        f"{kind} storage-home"
        for kind in ("FileSystem", "AccessPoint", "FileSystemPolicy", "Parameter", "SecurityGroup")
    ),
    "SecurityGroupIngressRule storage-home.from-nodes",
    *(f"MountTarget storage-home.use1-az{number}" for number in (1, 2, 6)),
]
_TEAM_GUARDS = ("-app", ".alerts", ".monitors", ".recordings", ".routes", ".services", ".system-nodes")
_TEAM = [
    "AccessEntry 210987654321/role/app",
    *(f"{kind} teams-app" for kind in ("Namespace", "Role", "ServiceAccount")),
    "RolePolicyAttachment teams-app-*",
    *(f"ResourceQuota teams-app.{quota}" for quota in ("cpu-memory-disk", "gpu-slots")),
    *(f"RoleBinding teams-app.{role}" for role in ("admin", "eks-gpu-team")),
    *(f"ValidatingAdmissionPolicy{part} teams{guard}" for part in ("", "Binding") for guard in _TEAM_GUARDS),
    *(f"PriorityClass teams-{pool}" for pool in ("bystander", "plain", "shared", "mig", "reserved")),
]
_GROUPS = ["system", "bystander", "plain", "shared", "mig", "reserved", "db"]

# fmt: off
STEPS = [
    [
        Edit("reorder", "Reorder the pools", also=_reverse_pools),
        Edit("offerings", "Deploy after AWS offers a pool's type in another zone", also=_offer_in_another_zone),
        Edit(
            "max", "Raise `nodes.max`",
            {"gpuPools.plain.nodes.max": 5}, _autoscaler_grows("plain", 3),
            update=[PLAIN, RULES], sizes={"plain": 3}, refresh=True,
        ),
    ],
    [
        Edit(
            "min", "Raise `nodes.min` above the pool's size, after the step that `doctor` prints",
            {"gpuPools.plain.nodes.min": 4},
            update=[PLAIN, RULES], sizes={"plain": 4}, refresh=True,
            refused="Minimum capacity 4 can't be greater than desired size 3",
        ),
    ],
    [
        Edit(
            "time-slices", "Change the number of time slices", {"gpuPools.shared.sharing.replicas": 4},
            update=[SHARED, RULES],
        ),
        Edit(
            "disk", "Change a pool's `diskGib`", {"gpuPools.plain.diskGib": 300},
            update=["LaunchTemplate plain.whole", PLAIN], rolls=["plain"], sizes={"plain": 4},
        ),
        Edit("triton", "Change `tritonVersion`", {"triton.example.tritonVersion": "26.07"}, update=[TRITON]),
    ],
    [
        Edit(
            "mode", "Change the sharing mode", {"gpuPools.shared.sharing": {"mode": "mps", "replicas": 2}},
            create=["LaunchTemplate shared.mps-2"], update=[*OPERATOR, RULES], replace=[SHARED],
            delete=["LaunchTemplate shared.time-slicing"], succeeds="shared",
        ),
        Edit(
            "ami", "Set `amiRelease`", {"gpuPools.plain.amiRelease": "1.35.2-20261023"},
            update=[PLAIN], rolls=["plain"], sizes={"plain": 4},
        ),
        Edit(
            "zone", "Add a zone, outside `prod`", {"network.zones": ["us-east-1a", "us-east-1b", "us-east-1c"]},
            create=_NEW_ZONE, update=["VpcEndpoint s3"],
        ),
    ],
    [
        Edit(
            "mps", "Change the number of MPS replicas",
            {"gpuPools.shared.sharing.replicas": 4, "gpuPools.shared.nodes": {"min": 1, "max": 2}},
            _autoscaler_grows("shared", 1),
            create=["LaunchTemplate shared.mps-4"], update=[*OPERATOR, RULES], replace=[SHARED],
            delete=["LaunchTemplate shared.mps-2"], succeeds="shared", sizes={"shared": 1}, refresh=True,
        ),
        Edit(
            "pinned-disk", "Change `diskGib` of a pool that has `amiRelease`", {"gpuPools.plain.diskGib": 400},
            replace=["LaunchTemplate plain.whole", PLAIN], succeeds="plain", sizes={"plain": 4},
        ),
    ],
    [
        Edit(
            "mig", "Change the MIG layout", {"gpuPools.mig.sharing.profiles": {"3g.40gb": 2}},
            create=["LaunchTemplate mig.layout-*"], update=[*OPERATOR, RULES],
            # The tag belongs to the group's Auto Scaling group.
            replace=["NodeGroup mig.p4de.24xlarge", "Tag mig.tag-*/mig.config.state"],
            delete=["LaunchTemplate mig.layout-*"], succeeds="mig",
        ),
        # The template of a pinned pool is part of its generation, which is a label.
        Edit("unpin", "Remove `amiRelease`", {"gpuPools.plain.amiRelease": None}, update=[PLAIN]),
        Edit(
            "model", "Change an uploaded model, whose old files stay in S3", also=_change_a_model,
            update=[TRITON], replace=["BucketObjectv2 triton-example/*"],
        ),
        Edit(
            "own-ami", "Set `amiId`", {"gpuPools.shared.amiId": "ami-0123456789abcdef0"},
            create=[OWN_AMI], replace=[SHARED], delete=["LaunchTemplate shared.mps-4"], succeeds="shared",
        ),
    ],
    [
        Edit(
            "type", "Change `instanceType`", {"gpuPools.plain.instanceType": "g6e.xlarge"},
            create=["NodeGroup plain.g6e.xlarge"], update=[RULES], delete=[PLAIN], succeeds="plain", sizes={"plain": 4},
        ),
        Edit(
            "arm", "Move a CPU pool from x86 to Arm", {"cpuPools.db.instanceType": "m6g.large"},
            create=["NodeGroup db.m6g.large"], delete=["NodeGroup db.m6i.large"], succeeds="db", sizes={"db": 1},
        ),
        Edit(
            "api-access", "Narrow `apiAccess.public`, and add a `private` range",
            {"cluster.apiAccess": {"public": ["203.0.113.0/24"], "private": ["10.40.0.0/16"]}},
            create=["SecurityGroupIngressRule api-10.40.0.0/16"], update=["Cluster"],
        ),
        Edit(
            "next-ami", "Change `amiId`", {"gpuPools.shared.amiId": "ami-0fedcba9876543210"},
            update=[OWN_AMI, SHARED], rolls=["shared"],
        ),
        Edit(
            "mount", "Mount new S3 `storage` in a service",
            {"storage.weights": {"type": "s3", "source": "s3://acme/1"}, "triton.example.volumes": {"/w": "weights"}},
            create=[*(f"{kind} aws-mountpoint-s3-csi-driver" for kind in ("Addon", "Role")), _MOUNT_POLICY, *_MOUNT],
            update=[TRITON],
        ),
        Edit(
            "allow-from", "Add the first `allowFrom`, which turns network policies on",
            {"triton.example.allowFrom": ["search"]},
            create=["NetworkPolicy triton-example", "NetworkPolicy monitoring-alertmanager"], update=["Addon vpc-cni"],
        ),
    ],
    [
        Edit(
            "reserved", "Change the sharing mode of a pool on a reservation",
            {"gpuPools.reserved.sharing": {"mode": "time-slicing", "replicas": 3}},
            create=["LaunchTemplate reserved.time-slicing"], update=[RULES, TRITON],
            replace=["NodeGroup reserved.p4d.24xlarge"], delete=["LaunchTemplate reserved.whole"],
            succeeds="reserved", old_goes_first=True,
        ),
        Edit(
            "reserve", "Move a pool onto a reservation",
            {"gpuPools.plain.capacity": {"reservation": "cr-0fedcba9876543210"}},
            replace=["LaunchTemplate plain.whole", "NodeGroup plain.g6e.xlarge"],
            succeeds="plain", old_goes_first=True,
        ),
        Edit(
            "eks-ami", "Remove `amiId`", {"gpuPools.shared.amiId": None},
            create=["LaunchTemplate shared.mps-4"], replace=[SHARED], delete=[OWN_AMI], succeeds="shared",
        ),
    ],
    [
        Edit(
            "fixed-size", "Set `nodes` to one number", {"gpuPools.shared.nodes": 3},
            update=[SHARED, RULES], sizes={"shared": 3},
        ),
        Edit(
            "hold", "Hold a pool at the cluster's present `version`", {"gpuPools.reserved.version": "1.35"},
            update=["Release monitoring-release"],  # silences the alert on mixed versions
        ),
        Edit(
            "unprotect", "Turn `deletionProtection` off", {"cluster.deletionProtection": False},
            update=["Cluster", "Bucket models"],
        ),
        Edit(
            "pool-tags", "Add to a pool's `tags`", {"cpuPools.db.tags": {"owner": "search"}},
            create=["Tag db.tag-owner"], update=["Role db-node", "LaunchTemplate db.cpu", "NodeGroup db.m6g.large"],
        ),
        Edit(
            "fast-start", "Set `fastStart` on a pool with local disks", {"gpuPools.mig.fastStart": True},
            update=["LaunchTemplate mig.layout-*", "NodeGroup mig.p4de.24xlarge"], rolls=["mig"],
        ),
        Edit(
            "source", "Change the `source` of S3 storage", {"storage.weights.source": "s3://acme/2"},
            create=[_MOUNT_POLICY], update=[TRITON], replace=_MOUNT, delete=[_MOUNT_POLICY],
        ),
    ],
    [
        Edit(
            "kubernetes", "Raise `cluster.version`, except in pools that are held back", {"cluster.version": "1.36"},
            update=[
                "Cluster", "Addon *", "Release autoscaler", "NodeGroup system", "NodeGroup bystander.g6.xlarge",
                "NodeGroup plain.g6e.xlarge", SHARED, "NodeGroup mig.p4de.24xlarge", "NodeGroup db.m6g.large",
            ],
            rolls=[group for group in _GROUPS if group != "reserved"], refresh=True,
        ),
        Edit(
            "add-pool", "Add a whole-GPU pool", {"gpuPools.extra": {"instanceType": "g5.xlarge"}},
            create=_EXTRA_POOL, update=[RULES],
        ),
    ],
    [
        Edit(
            "tags", "Add to the stack's `tags`, which running instances do not get", {"tags": {"team": "search"}},
            create=[f"Tag {group}.tag-team" for group in _GROUPS], update=TAGGED,
        ),
        Edit("remove-pool", "Remove a whole-GPU pool", {"gpuPools.extra": None}, update=[RULES], delete=_EXTRA_POOL),
        Edit("efs", "Add EFS storage", {"storage.home": {"type": "efs"}}, create=_EFS),
        Edit(
            "api-key", "Add an `apiKey`", {"triton.example.apiKey": "exampleKey", "exampleKey": {"secure": "any"}},
            create=["Secret triton-example"], update=[TRITON],
        ),
        Edit(
            "team", "Add the first team",
            {"cluster.teams": {"app": {
                "roles": ["arn:aws:iam::210987654321:role/app"], "cpuPools": ["db"],
                "policies": ["arn:aws:iam::aws:policy/AmazonSQSReadOnlyAccess"],
            }}},
            create=_TEAM, update=["Release monitoring-release"],
        ),
        Edit("kserve", "Set `install.kserve`", {"install.kserve": True}, create=KSERVE),
    ],
    [
        Edit(
            "no-kserve", "Remove `install.kserve`, once no InferenceService is left",
            {"install.kserve": None}, delete=KSERVE,
        ),
    ],
]
# fmt: on

EDITS = {edit.name: edit for step in STEPS for edit in step}
