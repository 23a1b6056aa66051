"""What Karpenter's pools need of the account: the role for spot, and their images."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from eks_gpu.core.versions import KARPENTER
from eks_gpu.live.doctor.amis import STALE_DAYS
from eks_gpu.live.doctor.deployed import Deployed
from eks_gpu.live.results import Check, Result, UnansweredError
from eks_gpu.live.session import Answer, Aws, unless_absent
from eks_gpu.plan.platform import PlatformPlan
from eks_gpu.plan.pools.karpenter import KarpenterPool
from eks_gpu.spec.pool import Market

_SPOT_ROLE = "AWSServiceRoleForEC2Spot"


def check_karpenter_account(
    aws: Aws, plan: PlatformPlan, pools: Sequence[KarpenterPool], live: Deployed | None
) -> Iterator[Result]:
    if any(Market.SPOT in one.pool.spec.markets for one in pools):
        check = Check("service-role", _SPOT_ROLE)
        yield from check.attempt(_spot_role(aws, check, is_ours=KARPENTER.name in plan.addons))
    for one in (one for one in pools if "ssmParameter" in one.image):
        check = Check("ami", f"pool {one.pool.name}")
        yield from check.attempt(_image(aws, check, one, live.instances_of(one.name) if live else []))


def _spot_role(aws: Aws, check: Check, *, is_ours: bool) -> Iterator[Result]:
    if unless_absent("NoSuchEntity", aws, "iam", "get_role", RoleName=_SPOT_ROLE):
        yield check.ok("The account has it.")
    else:
        who = (
            "Karpenter may, unless a permissions boundary forbids it" if is_ours else "Karpenter's usual policy cannot"
        )
        yield check.warning(
            f"No spot instance starts without this role, which the account's first one has to create. {who}. Create it"
            " first:",
            aws.command("iam", "create-service-linked-role", "--aws-service-name", "spot.amazonaws.com"),
        )


def _image(aws: Aws, check: Check, nodes: KarpenterPool, instances: Sequence[Answer]) -> Iterator[Result]:
    pool, parameter = nodes.pool, nodes.image["ssmParameter"]
    try:
        wanted = aws.call("ssm", "get_parameter", Name=parameter)["Parameter"]["Value"]
    except UnansweredError as error:
        if error.code != "ParameterNotFound" or not pool.spec.ami_release:
            raise
        yield check.failed(
            f"EKS has published no {parameter} in {aws.region}, so no node could start. Correct or remove"
            f" `{pool.key}.amiRelease`."
        )
        return
    if pool.spec.ami_release:  # its age is judged with those of the node groups
        return
    older = sorted({one["ImageId"] for one in instances} - {wanted})
    images = aws.items("ec2", "describe_images", "Images", ImageIds=[wanted, *older]) if older else []
    built = {one["ImageId"]: datetime.fromisoformat(one["CreationDate"]) for one in images}
    behind = {id_: (built[wanted] - day).days for id_, day in built.items()} if wanted in built else {}
    if stale := [one for one in instances if behind.get(one["ImageId"], 0) > STALE_DAYS]:
        yield check.warning(
            f"{len(stale)} of its nodes run an image up to {max(behind.values())} days older than {wanted}, and lack"
            " its security fixes. Karpenter replaces no busy node by itself. Delete them one at a time:",
            *(f"kubectl delete node {one['PrivateDnsName']}" for one in stale),
        )
    else:
        yield check.ok(f"New nodes start from {wanted}, the newest.")
