"""Names that nodes, pods, alerts and other teams rely on. Changing one breaks running clusters."""

import hashlib
import json
from collections.abc import Mapping

POOL_LABEL = "eks-gpu/pool"
SHARING_KEY = "eks-gpu/sharing"  # a label on every GPU node, and a taint on the shared ones
FABRIC_LABEL = "eks-gpu/fabric"
GENERATION_LABEL = "eks-gpu/generation"
ROLE_LABEL = "eks-gpu/role"
NAMESPACE_LABEL = "kubernetes.io/metadata.name"  # the API server sets it, and lets nobody change it

DEVICE_PLUGIN_CONFIG_LABEL = "nvidia.com/device-plugin.config"
MIG_CONFIG_LABEL = "nvidia.com/mig.config"
MIG_STATE_LABEL = "nvidia.com/mig.config.state"
OPERATOR_PLUGIN_LABEL = "nvidia.com/gpu.deploy.device-plugin"  # "false" keeps the operator's plugin off a node
# The GPU Operator sets this, and withdraws it while it changes a MIG layout. So a pod that selects it lets go of the
# GPUs in time, and starts again with the new instances. The operator looks for it in nodeSelector, not in an affinity.
GPU_CLIENT_LABEL = "nvidia.com/gpu.deploy.client"
ACCELERATOR_LABEL = "k8s.amazonaws.com/accelerator"

GPU_RESOURCE = "nvidia.com/gpu"  # also the key of the taint on every GPU node
EFA_RESOURCE = "vpc.amazonaws.com/efa"
HUGE_PAGES_RESOURCE = "hugepages-2Mi"

MIG_VARIANT_PLUGIN = "mig-variant-device-plugin"
STORAGE_CLASS = "gp3"
GUEST_STORAGE_CLASS = "eks-gpu-gp3"  # on an existing cluster, where gp3 and the default class are the owner's

CLUSTER_TAG = "eks-gpu:cluster"
ENVIRONMENT_TAG = "eks-gpu:environment"
KEY_TAG = "eks-gpu:kms-key"  # on the cluster, since the provider's lookup leaves out a cluster's key
STACK_TAG = "eks-gpu/stack"  # on an existing cluster, tells our Auto Scaling groups from its owner's


def mig_resource(profile: str) -> str:
    """The device plugin writes a profile's `+` as a dot."""
    return f"nvidia.com/mig-{profile.replace('+', '.')}"


def digest(value: object) -> str:
    """A short, stable fingerprint of JSON-like data."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:8]


def team_group(namespace: str) -> str:
    """The Kubernetes group of a team's IAM roles."""
    return f"eks-gpu:team:{namespace}"


def user_tags(tags: Mapping[str, str]) -> dict[str, str]:
    return {key: value for key, value in tags.items() if key not in (CLUSTER_TAG, ENVIRONMENT_TAG)}


def pool_priority_class(pool: str) -> str:
    """Lets a quota count one pool's slots apart from another's."""
    return f"eks-gpu-{pool}"
