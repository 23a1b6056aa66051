"""The shipped stacks and those with the optional parts, rehearsed once for all tests."""

from functools import cache

from eks_gpu import GpuPlatform
from eks_gpu.offline.run import rehearsal_account
from eks_gpu.plan.addons import ADDONS
from eks_gpu.stackfile.project import Stack, find_project
from eks_gpu.stackfile.review import review_stack
from eks_gpu.stackfile.secrets import named_secrets
from tests.support.mocks import ROOT, declare

SHIPPED = ("dev", "staging", "prod", "sandbox")
EXAMPLES = ("product", "existing", "regulated", "storage")  # with the parts that "everything" lacks
RECORDED = (*SHIPPED, *EXAMPLES, "everything")
CHARTS = {addon.chart.name: addon.chart for addon in ADDONS}


@cache
def shipped_plan(name):
    folder = "stacks" if name in SHIPPED else "examples/platforms" if name in EXAMPLES else "tests/data"
    return review_stack(Stack(name, ROOT / folder / f"Pulumi.{name}.yaml", find_project(ROOT))).plan


@cache
def shipped(name):
    spec = shipped_plan(name).spec
    secrets = dict.fromkeys(named_secrets(spec).values(), "secret")
    return declare(
        lambda: GpuPlatform(name, spec, root=ROOT, secrets=secrets).export(),
        account=rehearsal_account(spec),
        stack=name,
    )
