"""Asks the stack's AWS account, with read-only calls, whether `pulumi up` can succeed."""

from collections.abc import Iterator

from eks_gpu.live.doctor.access import check_aws_cli
from eks_gpu.live.doctor.readiness import check_readiness
from eks_gpu.live.doctor.state import State
from eks_gpu.live.doctor.targets import target_of
from eks_gpu.live.doctor.unrecorded import check_unrecorded
from eks_gpu.live.results import Check, Result, UnansweredError
from eks_gpu.live.session import Aws, ProviderSettings
from eks_gpu.plan.platform import PlatformPlan
from eks_gpu.stackfile.engine_config import StackConfig
from eks_gpu.stackfile.project import Stack


def diagnose(stack: Stack, plan: PlatformPlan, config: StackConfig, *, state: State | None = None) -> Iterator[Result]:
    """`plan` is the offline plan. With `state`, looks only for what that does not record."""
    credentials, region = Check("credentials", plan.spec.region), plan.spec.region
    try:
        aws = Aws(region, ProviderSettings.of(config))
        caller = aws.call("sts", "get_caller_identity")
    except UnansweredError as error:
        yield credentials.failed(
            f"{error} Nothing else was checked. Sign in (`aws login`, `aws sso login`, AWS_PROFILE or the stack's"
            " aws:profile), and make sure that this machine reaches AWS."
        )
        return
    yield credentials.ok(f"Signed in as {caller['Arn']}.")
    account = Check("account", caller["Account"])
    if refusal := aws.settings.refusal(caller["Account"]):
        yield account.failed(f"{refusal} Nothing else was checked. Sign in to the stack's own account.")
        return
    if aws.settings.allowed_accounts:
        yield account.ok("It is in aws:allowedAccountIds.")
    else:
        yield account.skipped("The stack names no account. Set aws:allowedAccountIds to keep it out of the wrong one.")

    target = target_of(aws, plan.spec.cluster, stack)
    if state is not None:
        more = target.further_listings(plan)
        yield from check_unrecorded(
            aws, state, cluster=target.owner, stack=stack.name, more=more, is_guest=not target.is_ours
        )
    else:
        yield check_aws_cli()
        if whole := (yield from target.complete(plan, stack.project.root)):
            yield from check_readiness(target, stack, whole, config, caller=caller["Arn"])
    yield from target.check_leftovers()
