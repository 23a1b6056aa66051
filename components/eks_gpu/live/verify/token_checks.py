"""Whether the cluster's load balancer controller knows `jwt`. An older one ignores it, and forwards every request."""

from collections.abc import Iterator

from eks_gpu.core.versions import LOAD_BALANCER_CONTROLLER
from eks_gpu.live.kube.api import Kubernetes
from eks_gpu.live.kube.workloads import deployments_in, version_in
from eks_gpu.live.results import Check, Result
from eks_gpu.plan.install import JWT_CONTROLLER

_NEEDED = (
    f"`jwt` needs version {JWT_CONTROLLER[0]}.{JWT_CONTROLLER[1]} or later of the load balancer controller. An older"
    " one lets every request through."
)


def check_token_support(api: Kubernetes, check: Check) -> Iterator[Result]:
    tags = sorted({tag for one in deployments_in(api) for tag in one.tags(LOAD_BALANCER_CONTROLLER.name)})
    versions = {tag: version for tag in tags if (version := version_in(tag))}
    if old := [tag for tag, version in versions.items() if version < JWT_CONTROLLER]:
        yield check.failed(f"{_NEEDED} The cluster runs {old[0]}. Upgrade it, or use `apiKey`.")
    elif not tags or len(versions) < len(tags):
        yield check.warning(f"{_NEEDED} No image's tag tells which the cluster runs, so make sure of that yourself.")
    else:
        yield check.ok(f"The load balancer controller is {tags[0]}, which knows `jwt`.")
