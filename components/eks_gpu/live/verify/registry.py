"""Whether the platform's pods take their images from the stack's registry."""

from collections.abc import Iterator

from eks_gpu.live.kube.api import Kubernetes, name_of
from eks_gpu.live.results import Check, Result
from eks_gpu.plan.platform import PlatformPlan

_SHARED = ("kube-system", "default")  # with EKS's add-ons, and with others' pods


def check_images(api: Kubernetes, plan: PlatformPlan) -> Iterator[Result]:
    mirror = plan.spec.registry.mirror
    if mirror.images is None:
        return
    namespaces = {addon.addon.chart.namespace for addon in plan.addons.values()}
    namespaces |= {service.namespace for service in plan.spec.triton.values()}
    looked_at = sorted(namespaces.difference(_SHARED))
    outside = {
        container["image"]: f"{namespace}/{name_of(pod)}"
        for namespace in looked_at
        for pod in api.pods(namespace)
        for container in (*pod["spec"].get("initContainers", ()), *pod["spec"]["containers"])
        if mirror.image(container["image"]) != container["image"]
    }
    for image, pod in outside.items():
        yield Check("registry", pod).warning(
            f"It pulls {image} from a public registry. Run `pulumi up`. If the image is in text in `helmValues`, copy"
            f" it and write {mirror.image(image)} there."
        )
    if not outside:
        yield Check("registry", "pods").ok(f"No pod in {', '.join(looked_at)} pulls from a public registry.")
