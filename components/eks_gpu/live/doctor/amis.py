"""How far the nodes' images trail the one that EKS recommends."""

from collections.abc import Iterator, Sequence
from datetime import date

from eks_gpu.live.doctor.deployed import Deployed
from eks_gpu.live.doctor.own_image import check_own_image
from eks_gpu.live.results import Check, Result, UnansweredError
from eks_gpu.live.session import Answer, Aws
from eks_gpu.plan.node_groups import NodeGroupPlan
from eks_gpu.plan.platform import PlatformPlan

STALE_DAYS = 30


def check_amis(
    aws: Aws, plan: PlatformPlan, groups: Sequence[NodeGroupPlan], live: Deployed | None
) -> Iterator[Result]:
    for group in groups:
        check, running = Check("ami", group.title), live.groups.get(group.pool) if live else None
        running = None if group.identity.karpenter else running  # such a group is on its way out
        version = group.version or plan.cluster.version
        if group.template.image_id:
            yield from check.attempt(check_own_image(aws, check, group, version=version, stale_days=STALE_DAYS))
            continue
        release = group.ami_release
        # A group that is new, leaves the user's image or moves to another Kubernetes version gets the newest image.
        if not release and running and running["version"] == version and running.get("amiType") != "CUSTOM":
            release = running.get("releaseVersion")
        if release:
            yield from check.attempt(_compare(aws, check, group, running, version=version, release=release))


def _compare(
    aws: Aws, check: Check, group: NodeGroupPlan, running: Answer | None, *, version: str, release: str
) -> Iterator[Result]:
    architecture = "arm64" if "ARM" in group.ami_type else "x86_64"
    image = f"{version}/amazon-linux-2023/{architecture}/{'nvidia' if group.has_gpus else 'standard'}"
    name = f"/aws/service/eks/optimized-ami/{image}/recommended/release_version"
    newest = aws.call("ssm", "get_parameter", Name=name)["Parameter"]["Value"]
    behind = (_built(newest) - _built(release)).days
    stale = f"{release} is {behind} days older than {newest}, and lacks its security fixes."
    if behind <= STALE_DAYS:
        yield check.ok(f"{release} is {'the newest' if behind <= 0 else f'{behind} days older than {newest}'}.")
    elif group.pool or running is None:
        yield check.warning(f"{stale} Set `{group.key}.amiRelease: {newest}`, which rolls the pool's nodes.")
    else:
        place = ["--cluster-name", running["clusterName"], "--nodegroup-name", running["nodegroupName"]]
        command = aws.command("eks", "update-nodegroup-version", *place, "--release-version", newest)
        yield check.warning(f"{stale} This rolls the nodes:", command)


def _built(release: str) -> date:
    try:
        return date.fromisoformat(release.rpartition("-")[2])
    except ValueError:
        raise UnansweredError(f"The release {release} does not end in a date.") from None
