"""The `install` key."""

from pydantic import Field

from eks_gpu.spec.base import Spec


class InstallSpec(Spec):
    """Which parts the stack installs where it needs them, unless the cluster has them already."""

    autoscaler: bool = Field(default=True, description="cluster-autoscaler. Yours must find the pools' node groups.")
    monitoring: bool = Field(
        default=True, description="Prometheus, Alertmanager and Grafana. Without, your Prometheus gets our rules."
    )
    keda: bool = Field(default=True, description="KEDA, which scales a Triton service whose `replicas` is a range.")
    load_balancer_controller: bool = Field(default=True, description="The AWS Load Balancer Controller, for `expose`.")
    gpu_operator: bool = Field(default=True, description="The NVIDIA GPU Operator. Yours must have the pools' sharing.")
    karpenter: bool = Field(default=True, description="Karpenter, for pools with `provisioner: karpenter`.")
    leader_worker_set: bool = Field(default=True, description="LeaderWorkerSet, for a Triton service with `nodes`.")
    training: bool = Field(default=False, description="Kueue and Kubeflow Trainer, which queue teams' training jobs.")
    kserve: bool = Field(default=False, description="KServe, with a Triton runtime for each pool and MIG profile.")
    cert_manager: bool = Field(default=True, description="cert-manager, which KServe needs.")
