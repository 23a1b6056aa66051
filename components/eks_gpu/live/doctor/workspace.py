"""Whether the workspace of Amazon Managed Prometheus exists."""

from collections.abc import Iterator

from eks_gpu.live.results import Check, Result
from eks_gpu.live.session import Aws, unless_absent
from eks_gpu.plan.addons.managed_prometheus import workspace_id
from eks_gpu.plan.encryption import account_of, region_of


def check_workspace(aws: Aws, workspace: str | None, *, caller: str) -> Iterator[Result]:
    if workspace:
        check = Check("workspace", workspace_id(workspace))
        yield from check.attempt(_workspace(aws, check, workspace, caller))


def _workspace(aws: Aws, check: Check, workspace: str, caller: str) -> Iterator[Result]:
    if (owner := account_of(workspace)) != account_of(caller):
        yield check.skipped(
            f"It is in the account {owner}. Its resource policy must allow aps:RemoteWrite to the role in the stack's"
            " output `prometheusRoleArn`."
        )
        return
    region = region_of(workspace)
    found = unless_absent(
        "ResourceNotFoundException", aws, "amp", "describe_workspace", region=region, workspaceId=check.subject
    )
    if not found:
        yield check.failed(f"{region} has no such workspace. Create it, or correct `monitoring.managedPrometheus`.")
        return
    if (status := found["workspace"]["status"]["statusCode"]) == "ACTIVE":
        yield check.ok("It is active.")
    elif status in ("CREATING", "UPDATING"):
        yield check.warning(f"It is {status}. Run doctor again when it is ACTIVE.")
    else:
        yield check.failed(f"It is {status}. Name another in `monitoring.managedPrometheus`.")
