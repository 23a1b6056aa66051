"""The stack outputs: plain JSON that other teams build on. Keys may be added; any other change needs a new version."""

from typing import TypedDict

import pulumi

from eks_gpu.core.names import SHARING_KEY, pool_priority_class
from eks_gpu.plan.pools.cpu_pool import CpuPoolPlan
from eks_gpu.plan.pools.pool import PoolPlan
from eks_gpu.plan.pools.scheduling import tolerate
from eks_gpu.plan.teams.quotas import SERVICE_ACCOUNT, TeamPlan
from eks_gpu.program.kserve_outputs import RuntimeOutputs
from eks_gpu.program.storage_outputs import StorageOutputs
from eks_gpu.program.training_outputs import TrainingOutputs
from eks_gpu.spec.pool import Taint

OUTPUTS_VERSION = 1

_SAME_SLOTS = {"time-slicing": "mps", "mps": "time-slicing"}


class SlotOutputs(TypedDict):
    resource: str
    profile: str  # empty outside MIG pools
    perNode: int
    gpuMemoryGib: float


class PoolOutputs(TypedDict):
    instanceType: str
    gpu: str
    sharing: str
    nodeSelector: dict[str, str]
    tolerations: list[dict[str, str]]
    priorityClassName: str  # empty on a platform with no teams
    slots: list[SlotOutputs]
    minNodes: int
    maxNodes: int
    efaPerNode: int


class CpuPoolOutputs(TypedDict):
    instanceType: str
    architecture: str  # amd64 or arm64, as images name it
    nodeSelector: dict[str, str]
    tolerations: list[dict[str, str]]
    # What one node has left for workloads.
    cpuPerNode: float
    memoryGibPerNode: float
    minNodes: int
    maxNodes: int


class TritonOutputs(TypedDict):
    namespace: pulumi.Input[str]
    pool: str
    # Each is empty where the service does not speak that protocol.
    httpEndpoint: pulumi.Input[str]
    grpcEndpoint: pulumi.Input[str]
    openaiEndpoint: pulumi.Input[str]
    httpsEndpoint: pulumi.Input[str]
    loadBalancerHostname: pulumi.Input[str]


class TeamOutputs(TypedDict):
    namespace: str
    slots: dict[str, dict[str, int]]
    quota: dict[str, str]  # of cpu, memory and storage, where it has one
    allow: list[str]
    cpuPools: list[str]
    # Both are empty unless the team has `policies`.
    roleArn: pulumi.Input[str]
    serviceAccount: str


class PlatformOutputs(TypedDict):
    outputsVersion: int
    region: str
    environment: str
    clusterName: pulumi.Input[str]
    clusterArn: pulumi.Input[str]
    clusterEndpoint: pulumi.Input[str]
    kubernetesVersion: pulumi.Input[str]
    oidcProviderArn: pulumi.Input[str]
    oidcIssuer: pulumi.Input[str]
    kubeconfig: pulumi.Input[str]
    vpcId: pulumi.Input[str]
    privateSubnetIds: list[pulumi.Output[str]]
    clusterSecurityGroupId: pulumi.Input[str]
    efaSecurityGroupIds: dict[str, pulumi.Output[str]]
    nodeGroups: dict[str, pulumi.Output[str]]
    pools: dict[str, PoolOutputs]
    cpuPools: dict[str, CpuPoolOutputs]
    triton: dict[str, TritonOutputs]
    teams: dict[str, TeamOutputs]
    storage: dict[str, StorageOutputs]
    kserveRuntimes: dict[str, RuntimeOutputs]
    training: TrainingOutputs
    # Each is empty where the stack has none.
    prometheusUrl: pulumi.Input[str]
    prometheusRoleArn: pulumi.Input[str]
    grafanaUrl: str
    kmsKeyArn: str


def pool_outputs(pool: PoolPlan, *, with_teams: bool) -> PoolOutputs:
    return {
        "instanceType": pool.spec.instance_type,
        "gpu": pool.machine.type.gpu.name,
        "sharing": pool.sharing.mode,
        "nodeSelector": pool.scheduling.node_selector,
        "tolerations": [*pool.scheduling.tolerations, *_after_a_change_of_mode(pool)],
        "priorityClassName": pool_priority_class(pool.name) if with_teams else "",
        "slots": [
            {
                "resource": slot.resource,
                "profile": slot.profile or "",
                "perNode": slot.per_node,
                "gpuMemoryGib": round(slot.memory_gib, 2),
            }
            for slot in pool.sharing.slots
        ],
        "minNodes": pool.min_nodes,
        "maxNodes": pool.max_nodes,
        "efaPerNode": pool.efa_per_node,
    }


def cpu_pool_outputs(pool: CpuPoolPlan) -> CpuPoolOutputs:
    return {
        "instanceType": pool.spec.instance_type,
        "architecture": "arm64" if pool.machine.type.architecture == "arm64" else "amd64",
        "nodeSelector": pool.scheduling.node_selector,
        "tolerations": pool.scheduling.tolerations,
        "cpuPerNode": pool.machine.workload_cpu,
        "memoryGibPerNode": pool.machine.workload_memory_gib,
        "minNodes": pool.min_nodes,
        "maxNodes": pool.max_nodes,
    }


def team_outputs(team: TeamPlan, role_arn: pulumi.Input[str] = "") -> TeamOutputs:
    return {
        "namespace": team.namespace,
        "slots": {pool: dict(slots) for pool, slots in team.slots.items()},
        "quota": dict(team.shared),
        "allow": sorted(allowance.value for allowance in team.allowed),
        "cpuPools": list(team.cpu_pools),
        "roleArn": role_arn,
        "serviceAccount": SERVICE_ACCOUNT if team.policies else "",
    }


def _after_a_change_of_mode(pool: PoolPlan) -> list[dict[str, str]]:
    """Other stacks keep their copy of these. A pod that had a whole GPU should wait, rather than run on a share."""
    other = _SAME_SLOTS.get(pool.sharing.mode)
    return tolerate([Taint(key=SHARING_KEY, value=other)] if other else [])
