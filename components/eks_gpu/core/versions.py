"""Every pinned chart, image and Kubernetes version."""

from dataclasses import dataclass
from datetime import date


@dataclass(frozen=True)
class Chart:
    name: str
    version: str
    repository: str  # https:// or oci://
    namespace: str


GPU_OPERATOR = Chart("gpu-operator", "v26.7.0", "https://helm.ngc.nvidia.com/nvidia", "gpu-operator")
PROMETHEUS_STACK = Chart(
    "kube-prometheus-stack", "88.5.3", "https://prometheus-community.github.io/helm-charts", "monitoring"
)
KEDA = Chart("keda", "2.20.2", "https://kedacore.github.io/charts", "keda")
AUTOSCALER = Chart("cluster-autoscaler", "9.59.0", "https://kubernetes.github.io/autoscaler", "kube-system")
EFA_PLUGIN = Chart("aws-efa-k8s-device-plugin", "v0.5.30", "https://aws.github.io/eks-charts", "kube-system")
LOAD_BALANCER_CONTROLLER = Chart(
    "aws-load-balancer-controller", "3.5.0", "https://aws.github.io/eks-charts", "kube-system"
)

KARPENTER_CRDS = Chart("karpenter-crd", "1.14.1", "oci://public.ecr.aws/karpenter", "kube-system")
KARPENTER = Chart("karpenter", "1.14.1", "oci://public.ecr.aws/karpenter", "kube-system")

KUEUE = Chart("kueue", "0.19.2", "oci://registry.k8s.io/kueue/charts", "kueue-system")
TRAINER = Chart("kubeflow-trainer", "2.3.0", "oci://ghcr.io/kubeflow/charts", "kubeflow-system")

LEADER_WORKER_SET = Chart("lws", "0.10.0", "oci://registry.k8s.io/lws/charts", "lws-system")

CERT_MANAGER = Chart("cert-manager", "v1.21.1", "oci://quay.io/jetstack/charts", "cert-manager")
KSERVE_CRDS = Chart("kserve-crd", "v0.20.0", "oci://ghcr.io/kserve/charts", "kserve")
KSERVE = Chart("kserve-resources", "v0.20.0", "oci://ghcr.io/kserve/charts", "kserve")


@dataclass(frozen=True)
class KubernetesRelease:
    standard_support_ends: date
    extended_support_ends: date
    autoscaler_tag: str


DEFAULT_KUBERNETES = "1.36"
GPU_OPERATOR_KUBERNETES = "1.36"  # the newest that NVIDIA supports with the pinned operator
KUBERNETES = {
    "1.32": KubernetesRelease(date(2026, 3, 23), date(2027, 3, 23), "v1.32.7"),
    "1.33": KubernetesRelease(date(2026, 7, 29), date(2027, 7, 29), "v1.33.6"),
    "1.34": KubernetesRelease(date(2026, 12, 2), date(2027, 12, 2), "v1.34.5"),
    "1.35": KubernetesRelease(date(2027, 3, 27), date(2028, 3, 27), "v1.35.2"),
    "1.36": KubernetesRelease(date(2027, 8, 2), date(2028, 8, 2), "v1.36.1"),
    "1.37": KubernetesRelease(date(2027, 12, 1), date(2028, 12, 1), "v1.37.0"),
}

DEVICE_PLUGIN_REPOSITORY = "nvcr.io/nvidia"
# Not the chart's v0.20.0. From v0.18.2 on, config-manager starts every node on the default configuration without
# waiting for its label, and the operator's MPS pod cannot be told of the right one afterwards.
DEVICE_PLUGIN_VERSION = "v0.18.1"
# That version gives a MIG profile such as 1g.10gb+me the plain profile's resource name. This one does not.
MIG_VARIANT_PLUGIN_VERSION = "v0.20.0"

NCCL_TESTS_IMAGE = "public.ecr.aws/hpc-cloud/nccl-tests:cuda13.0.2-efa1.48.0-ofiv1.19.0-ncclv2.30.4-1-testsv2.18.3"
NCCL_TESTS_GPUS = {(8, 0), (8, 6), (8, 9), (9, 0), (10, 0), (10, 3)}  # the compute capabilities that it is built for
BUSYBOX_TAG = "1.37.0"  # unpacks the Prometheus operator's CRDs for an upgrade

TRITON_REPOSITORY = "nvcr.io/nvidia/tritonserver"
# By backend. NVIDIA does not publish every variant every month, so each has a release of its own.
TRITON_RELEASES = {"default": "26.10", "vllm": "26.07", "trtllm": "26.07"}
AWS_CLI_IMAGE = "public.ecr.aws/aws-cli/aws-cli:2.36.47"  # copies a model repository to a pod's disk

# Runs the exporters. NVML needs glibc, so this cannot be an Alpine image.
PYTHON_IMAGE = "public.ecr.aws/docker/library/python:3.13.16-slim-trixie"

# NVIDIA's load tools, for `eks-gpu bench`.
PERF_ANALYZER_VERSION = "2.60.0"
AIPERF_VERSION = "0.13.0"
