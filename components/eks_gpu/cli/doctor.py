"""`eks-gpu doctor`: is this AWS account ready for `pulumi up`?"""

import sys
from pathlib import Path
from typing import Annotated

import typer

from eks_gpu.cli.output import CommandError
from eks_gpu.cli.results import JsonOption, report
from eks_gpu.cli.stacks import StackArgument, accepted
from eks_gpu.live.doctor import diagnose
from eks_gpu.live.doctor.state import State, StateError, read_state
from eks_gpu.stackfile.project import find_stack


def doctor(
    stack: StackArgument,
    state: Annotated[
        str | None,
        typer.Option(
            metavar="FILE",
            help="Only list the stack's AWS resources that this output of `pulumi stack export` lacks. - reads stdin.",
        ),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Before `pulumi up`: is this AWS account ready? Makes read-only calls. Exits with 1 on a failure.

    It calls AWS as Pulumi would, with the stack's aws:profile and aws:assumeRoles, and stops in an account that
    aws:allowedAccountIds or aws:forbiddenAccountIds rules out. It cannot read those keys if they are Pulumi secrets. It
    reads model buckets as you, not as Triton.

    The need for quota leaves out the unused part of other reservations, and a pool's successor while both exist.

    With --state, a new KMS key or log group can take a while to show, since those come from AWS's tag index. IAM has no
    regions, so two stacks that share an account and a cluster.name each list the other's roles: do not delete those.
    Wait for a slow deletion, such as a node group's or a NAT gateway's, before the next.
    """
    found = find_stack(stack)
    plan, config = accepted(found)
    recorded = None if state is None else _read(state, found.name)
    report(found.name, diagnose(found, plan, config, state=recorded), as_json=as_json)


def _read(file: str, stack: str) -> State:
    try:
        return read_state(sys.stdin.buffer.read() if file == "-" else Path(file).read_bytes(), stack)
    except (OSError, StateError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise CommandError(
            f"Cannot use {file} as the state: {cause}. Write it with `pulumi stack export --stack {stack} --file FILE`."
        ) from None
