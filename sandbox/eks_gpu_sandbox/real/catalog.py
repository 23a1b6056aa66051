"""Which files of EKS_GPU_PROGRAMS make up each real part, and which of a pod's containers they can run."""

import os
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from eks_gpu_sandbox.errors import SandboxError
from eks_gpu_sandbox.programs import PROGRAMS_VARIABLE, own_programs
from eks_gpu_sandbox.state import Sandbox

ENGINE, KUBERNETES_PLUGIN = "Pulumi", "pulumi-kubernetes"
GPU_OPERATOR, DEVICE_PLUGIN = "GPU Operator", "NVIDIA's device plugin"
PROMETHEUS_OPERATOR, STATE_METRICS = "prometheus-operator", "kube-state-metrics"
KEDA, AUTOSCALER = "KEDA", "cluster-autoscaler"
LOAD_BALANCER = "AWS Load Balancer Controller"
KUEUE, TRAINER, LEADER_WORKER_SET = "Kueue", "Kubeflow Trainer", "LeaderWorkerSet"
KSERVE, CERT_MANAGER = "KServe", "cert-manager"
KARPENTER, KARPENTER_AWS = "Karpenter", "Karpenter's AWS provider"


@dataclass(frozen=True)
class Image:
    """What stands for a container image. Its first program is its entry point."""

    part: str
    programs: tuple[str, ...]
    folders: Mapping[str, str] = field(default_factory=dict)  # by their path in the container

    @property
    def files(self) -> tuple[str, ...]:
        return (*self.programs, *self.folders.values())


def _device_plugin(version: str, *programs: str) -> Image:
    return Image(DEVICE_PLUGIN, tuple(f"k8s-device-plugin-{version}/{program}" for program in programs))


# By the last part of the image's name, with its tag where a stack runs two versions, or by its last two parts.
IMAGES = {
    "gpu-operator": Image(
        GPU_OPERATOR,
        ("gpu-operator", "manage-crds", "cleanup-gpuclusters"),
        {"/opt/gpu-operator": "gpu-operator-files"},
    ),
    "k8s-device-plugin:v0.18.1": _device_plugin(
        "v0.18.1", "nvidia-device-plugin", "config-manager", "mps-control-daemon"
    ),
    "k8s-device-plugin:v0.20.0": _device_plugin(
        "v0.20.0", "nvidia-device-plugin", "config-manager", "mps-control-daemon", "gpu-feature-discovery"
    ),
    "prometheus-operator": Image(PROMETHEUS_OPERATOR, ("prometheus-operator",)),
    "kube-webhook-certgen": Image(PROMETHEUS_OPERATOR, ("kube-webhook-certgen",)),
    "prometheus-config-reloader": Image(PROMETHEUS_OPERATOR, ("prometheus-config-reloader",)),
    "prometheus": Image(PROMETHEUS_OPERATOR, ("prometheus",)),
    "kube-state-metrics": Image(STATE_METRICS, ("kube-state-metrics",)),
    "keda": Image(KEDA, ("keda",)),
    "keda-metrics-apiserver": Image(KEDA, ("keda-adapter",)),
    "keda-admission-webhooks": Image(KEDA, ("keda-admission-webhooks",)),
    "cluster-autoscaler": Image(AUTOSCALER, ("cluster-autoscaler",)),
    "karpenter/controller": Image(KARPENTER, ("karpenter-kwok",)),
    "karpenter-aws": Image(KARPENTER_AWS, ("karpenter-aws",)),  # no chart names it: moto's instances become no nodes
    "aws-load-balancer-controller": Image(LOAD_BALANCER, ("aws-load-balancer-controller",)),
    "kueue": Image(KUEUE, ("kueue/manager",)),
    "trainer-controller-manager": Image(TRAINER, ("trainer/manager",)),
    "jobset": Image(TRAINER, ("jobset/manager",)),
    "lws": Image(LEADER_WORKER_SET, ("lws/manager",)),
    "kserve-controller": Image(KSERVE, ("kserve/manager",)),
    **{
        program: Image(CERT_MANAGER, (program,))
        for program in (f"cert-manager-{name}" for name in ("controller", "webhook", "cainjector", "startupapicheck"))
    },
}
PLUGIN_PROGRAM = "pulumi-resource-kubernetes"
FILES = {
    ENGINE: ("pulumi", "pulumi-language-python", "pulumi-language-python-exec"),
    KUBERNETES_PLUGIN: (PLUGIN_PROGRAM,),
    **{
        part: tuple(file for image in IMAGES.values() if image.part == part for file in image.files)
        for part in dict.fromkeys(image.part for image in IMAGES.values())
    },
}
# A controller runs in the pod that its chart makes, and only the real plugin installs a chart.
_NEEDS = {DEVICE_PLUGIN: GPU_OPERATOR, STATE_METRICS: PROMETHEUS_OPERATOR, KEDA: PROMETHEUS_OPERATOR}


def survey() -> dict[str, str | None]:
    """Each part, with what keeps it from running for real, if anything. Empty without a folder of programs."""
    if (folder := own_programs()) is None:
        return {}
    if not folder.is_dir():
        raise SandboxError(f"{PROGRAMS_VARIABLE} is {folder}, which is not a folder. Name one, or unset it.")
    obstacles: dict[str, str | None] = {}
    for part, files in FILES.items():
        missing = [file for file in files if not (folder / file).exists()]
        obstacles[part] = f"{PROGRAMS_VARIABLE} lacks {', '.join(missing)}" if missing else _obstacle(part, obstacles)
    return obstacles


def _obstacle(part: str, earlier: Mapping[str, str | None]) -> str | None:
    if part == ENGINE:
        return None
    if part == KUBERNETES_PLUGIN:
        charts = os.environ.get("EKS_GPU_CHARTS")
        return None if charts and Path(charts).is_dir() else "EKS_GPU_CHARTS names no folder of charts"
    if needed := next((other for other in (KUBERNETES_PLUGIN, _NEEDS.get(part)) if other and earlier[other]), None):
        return f"it needs the real {needed}"
    if part == DEVICE_PLUGIN and not shutil.which("cc"):
        return "its stub NVML needs a C compiler"
    return None if bubblewrap() else "its pods need bubblewrap (bwrap)"


def summary_of(part: str) -> str:
    text = "run from each pod's own command, with its service account, on a loopback of its own"
    extras = {DEVICE_PLUGIN: "with config-manager, feature discovery and the MPS daemon, on a stub NVML"}
    extras[KARPENTER] = "its scheduler, limits, overlays and disruption, with its kwok provider in place of EC2"
    return {**extras, PROMETHEUS_OPERATOR: "with its webhook, and the Prometheus that it configures"}.get(part, text)


def bubblewrap() -> str | None:
    return shutil.which("bwrap", path=os.pathsep.join([str(own_programs()), *os.get_exec_path()]))


def is_real(sandbox: Sandbox, part: str) -> bool:
    """As it was found when the sandbox started."""
    return part in sandbox.recall("real", ())


def image_for(sandbox: Sandbox, container: Mapping[str, object]) -> Image | None:
    """None if the container's program is not at hand."""
    folder, _, tagged = str(container["image"]).partition("@")[0].rpartition("/")
    name = tagged.partition(":")[0]
    image = IMAGES.get(tagged) or IMAGES.get(name) or IMAGES.get(f"{folder.rpartition('/')[2]}/{name}")
    if image is None or not is_real(sandbox, image.part):
        return None
    command = container.get("command")
    if not isinstance(command, list):
        return image
    if command[-1] == "mount-shm":  # a mount could not leave the container, and the stub needs none
        return None
    is_plugins_script = image.part == DEVICE_PLUGIN and command[0] == "/bin/sh"
    known = {PurePosixPath(program).name for program in image.programs}
    return image if is_plugins_script or PurePosixPath(command[0]).name in known else None
