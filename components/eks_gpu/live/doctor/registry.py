"""Whether an ECR mirror holds every image and chart that the stack pulls from it."""

import shlex
from collections.abc import Iterator

from eks_gpu.core.registries import Ecr, Reference, parse_image
from eks_gpu.live.results import Check, Result
from eks_gpu.live.session import Aws, unless_absent
from eks_gpu.plan.images import stack_images
from eks_gpu.plan.platform import PlatformPlan

_ABSENT = ("RepositoryNotFoundException", "ImageNotFoundException")


def check_registry(aws: Aws, plan: PlatformPlan, *, stack: str) -> Iterator[Result]:
    registry = plan.spec.registry
    if registry.images:
        pulls, check = stack_images(plan.spec, plan.pools, plan.services, plan.addons), Check("registry", "images")
        yield from check.attempt(_holds(aws, check, [pull.target for pull in pulls if pull.is_mirrored], stack))
    if registry.charts:
        charts, check = [addon.source for addon in plan.addons.values()], Check("registry", "charts")
        names = [f"{chart.repository.removeprefix('oci://')}/{chart.name}:{chart.version}" for chart in charts]
        yield from check.attempt(_holds(aws, check, names, stack))


def _holds(aws: Aws, check: Check, names: list[str], stack: str) -> Iterator[Result]:
    references = [parse_image(name) for name in names]
    if not references:
        return
    if (ecr := references[0].ecr) is None:
        yield check.skipped(
            f"Only ECR is asked. Make sure that {references[0].host} holds what `eks-gpu images` lists."
        )
    elif absent := [f"{one.repository}{one.version}" for one in references if not _exists(aws, ecr, one)]:
        # Only a warning: a pull-through cache fills itself, and some images serve only `bench` or `verify`.
        more = f" and {len(absent) - 5} more" if len(absent) > 5 else ""
        yield check.warning(
            f"The registry lacks {len(absent)} of the {len(references)} {check.subject}: {', '.join(absent[:5])}{more}."
            " Copy them before `pulumi up`, with the commands that this prints:",
            shlex.join(["eks-gpu", "images", stack, "--script"]),
        )
    else:
        yield check.ok(f"The registry holds all {len(references)} {check.subject}.")


def _exists(aws: Aws, ecr: Ecr, reference: Reference) -> bool:
    tag, _, digest = reference.version.partition("@")
    wanted = {"imageDigest": digest} if digest else {"imageTag": tag[1:] or "latest"}
    place = {"registryId": ecr.account, "repositoryName": reference.repository}
    found = unless_absent(_ABSENT, aws, "ecr", "describe_images", region=ecr.region, imageIds=[wanted], **place)
    return bool(found.get("imageDetails"))
