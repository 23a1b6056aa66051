"""The checks that need the cluster's own API."""

from collections.abc import Iterator, Sequence

from eks_gpu.live.doctor.existing.clashes import check_clashes
from eks_gpu.live.doctor.existing.cluster import has_begun
from eks_gpu.live.doctor.existing.gaps import check_gaps
from eks_gpu.live.doctor.existing.inhabitants import Inhabitants
from eks_gpu.live.doctor.existing.kserve import check_kserve
from eks_gpu.live.doctor.way_in import connect
from eks_gpu.live.kube.api import Kubernetes, parsed
from eks_gpu.live.results import Check, Result, UnansweredError
from eks_gpu.live.session import Aws
from eks_gpu.plan.node_groups import NodeGroupPlan
from eks_gpu.plan.platform import PlatformPlan

_REVIEWS = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"


def check_inside(
    aws: Aws, plan: PlatformPlan, groups: Sequence[NodeGroupPlan], *, owner: str, caller: str
) -> Iterator[Result]:
    name, check = plan.cluster.name, Check("admin", caller)
    fix = "Have the cluster's owner give you an access entry with AmazonEKSClusterAdminPolicy."
    try:
        api = connect(aws, name)
        is_admin = _is_admin(api)
    except UnansweredError as error:
        way_in = fix if error.code in ("401", "403") else "Run this where the cluster's API can be reached."
        yield check.failed(f"{error} Pulumi could not get in either, and nothing inside was checked. {way_in}")
        return
    if not is_admin:
        yield check.failed(f"The charts make CRDs and cluster roles, and you are no admin of {name}. {fix}")
        return
    yield check.ok(f"You are an admin of {name}.")

    def results() -> Iterator[Result]:
        there = Inhabitants(api, has_begun=has_begun(aws, name, owner))
        yield from check_clashes(there, plan)
        yield from check_gaps(there, plan, groups, owner=owner)
        yield from check_kserve(there, plan)

    yield from Check("existing", name).attempt(results())


def _is_admin(api: Kubernetes) -> bool:
    """A review is only a question: nothing is stored."""
    question = {"spec": {"resourceAttributes": {"verb": "*", "group": "*", "resource": "*"}}}
    return bool(parsed(api.text("POST", _REVIEWS, question), _REVIEWS)["status"]["allowed"])
