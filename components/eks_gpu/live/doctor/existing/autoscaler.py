"""Whether the cluster's own autoscaler would size the stack's node groups."""

from collections.abc import Iterator, Mapping, Sequence

from eks_gpu.core.names import STACK_TAG, user_tags
from eks_gpu.core.versions import AUTOSCALER
from eks_gpu.live.doctor.existing.inhabitants import Inhabitants
from eks_gpu.live.kube.workloads import Workload
from eks_gpu.live.results import Check, Result
from eks_gpu.plan.node_groups import NodeGroupPlan
from eks_gpu.plan.platform import PlatformPlan


def check_owners_autoscaler(
    there: Inhabitants, plan: PlatformPlan, groups: Sequence[NodeGroupPlan], owner: str
) -> Iterator[Result]:
    scalers = there.others(there.deployments, AUTOSCALER.name)
    if groups and not scalers:
        yield Check("missing", AUTOSCALER.name).failed(
            "The cluster runs none, so no pool would grow. Karpenter and Auto Mode do not size managed node groups."
            " Remove `install.autoscaler`: ours sizes only this stack's groups."
        )
        return
    name = plan.cluster.name
    by_eks = {"k8s.io/cluster-autoscaler/enabled": "true", "eks:cluster-name": name}
    by_eks |= {f"{prefix}/{name}": "owned" for prefix in ("k8s.io/cluster-autoscaler", "kubernetes.io/cluster")}
    for group in groups:
        check = Check("autoscaler", group.title)
        tags = {**by_eks, **user_tags(plan.tags), STACK_TAG: owner, **group.scaling_group_tags}
        lacking = {str(one): lack for one in scalers for lack in sorted(_lacking(one, tags), key=len, reverse=True)}
        if seeing := next((scaler for scaler, lack in lacking.items() if not lack), None):
            yield check.ok(f"{seeing} looks for its tags. To start from no node, its role needs eks:DescribeNodegroup.")
            continue
        option = f"`--node-group-auto-discovery=asg:tag={STACK_TAG}={owner}`"
        scaler, lack = next(iter(lacking.items()), (str(scalers[0]), []))
        yield check.failed(
            f"{scaler} would not see its node group, so the pool would not grow. "
            + (f"It looks for the tags {', '.join(lack)}. Add them to `tags`, or give" if lack else "Give")
            + f" the autoscaler {option} too."
        )


def _lacking(scaler: Workload, tags: Mapping[str, str]) -> Iterator[list[str]]:
    """For each of its searches, the tags that a group would still need. A tag with no value takes any."""
    for search in scaler.flag("node-group-auto-discovery"):
        wanted = [(tag, *tag.partition("=")[::2]) for tag in search.removeprefix("asg:tag=").split(",")]
        yield [tag for tag, key, value in wanted if key not in tags or value not in ("", tags[key])]
