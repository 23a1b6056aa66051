"""Every image and chart that a stack pulls, and where it pulls each from."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from eks_gpu.core import versions
from eks_gpu.core.findings import Report
from eks_gpu.core.registries import parse_image
from eks_gpu.plan.addons.addon import AddonPlan, setting
from eks_gpu.plan.pools.pool import PoolPlan
from eks_gpu.plan.serving.service import ServicePlan
from eks_gpu.spec.platform import PlatformSpec


@dataclass(frozen=True)
class Pull:
    source: str
    target: str  # as pods name it
    used_by: tuple[str, ...]
    key: str  # the place in the stack file that can change it

    @property
    def is_mirrored(self) -> bool:
        return self.source != self.target


def stack_images(
    spec: PlatformSpec,
    pools: Mapping[str, PoolPlan],
    services: Mapping[str, ServicePlan],
    addons: Mapping[str, AddonPlan],
) -> list[Pull]:
    """EKS's own add-ons are left out: they come from AWS's registry in the cluster's region."""
    uses = [(image, chart, f"helmValues.{chart}") for chart, addon in addons.items() for image in addon.images()]
    uses += [(service.source_image, f"triton.{name}", f"triton.{name}.image") for name, service in services.items()]
    uses += [(image, user, "registry") for image, user in _our_own(spec, pools.values(), services.values(), addons)]
    users: dict[str, list[str]] = {}
    keys: dict[str, str] = {}
    for image, user, key in uses:
        users.setdefault(image, []).append(user)
        keys.setdefault(image, key)
    mirror = spec.registry.mirror
    return [
        Pull(image, mirror.image(image), tuple(dict.fromkeys(users[image])), keys[image]) for image in sorted(users)
    ]


def _our_own(
    spec: PlatformSpec, pools: Iterable[PoolPlan], services: Iterable[ServicePlan], addons: Mapping[str, AddonPlan]
) -> Iterator[tuple[str, str]]:
    """Each with what uses it. A pod that eks-gpu builds gets a line here, and its image from `Mirror.image`."""
    if spec.monitoring.gpu_processes:
        yield versions.PYTHON_IMAGE, "GPU process exporter"
    if spec.install.kserve:
        yield f"{versions.TRITON_REPOSITORY}:{versions.TRITON_RELEASES['default']}-py3", "KServe's runtimes"
    for pool in pools:
        if pool.efa_per_node:
            yield versions.PYTHON_IMAGE, "EFA exporter"
            yield versions.NCCL_TESTS_IMAGE, "verify --nccl"
        if pool.sharing.has_mig_variants and (operator := addons.get(versions.GPU_OPERATOR.name)):
            location = setting(operator.overrides, "devicePlugin", "repository") or versions.DEVICE_PLUGIN_REPOSITORY
            yield f"{location}/k8s-device-plugin:{versions.MIG_VARIANT_PLUGIN_VERSION}", f"gpuPools.{pool.name}"
    for service in services:
        yield versions.PYTHON_IMAGE, "bench"
        if service.launch.copies_models:
            yield versions.AWS_CLI_IMAGE, f"triton.{service.name}"


def check_mirror(pulls: Iterable[Pull], report: Report) -> None:
    sources: dict[str, Pull] = {}
    for pull in (pull for pull in pulls if pull.is_mirrored):
        other = sources.setdefault(pull.target, pull)
        if parse_image(other.source).host != parse_image(pull.source).host:
            report.error(
                "mirror-clash",
                f"{other.source} and {pull.source} would both be {pull.target}. Copy one of them to another name in"
                " your registry, and write that name.",
            )
