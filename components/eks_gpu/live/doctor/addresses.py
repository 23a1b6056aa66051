"""Whether an existing VPC's subnets have enough free addresses."""

from collections.abc import Iterator, Sequence

from eks_gpu.live.doctor.account import Survey
from eks_gpu.live.doctor.deployed import Deployed
from eks_gpu.live.results import Check, Result
from eks_gpu.plan.addresses import address_need
from eks_gpu.plan.node_groups import NodeGroupPlan
from eks_gpu.plan.platform import PlatformPlan


def check_addresses(
    plan: PlatformPlan, survey: Survey, groups: Sequence[NodeGroupPlan], live: Deployed | None
) -> Iterator[Result]:
    running = {group.pool: live.size(group.pool) for group in groups} if live else {}
    for subnet in survey.subnets:
        usable = survey.account.subnets.get(subnet.id)
        if survey.network_gap or not usable or usable.public:  # the check of the network has said so
            continue
        check, free = Check("addresses", subnet.id), subnet.free_addresses
        need = address_need(subnet.zone, groups, plan.cluster.cni, plan.spec.triton.values(), running=running)
        facts = (
            f"It has {free:,} free. The stack needs about {need.least:,} more at its minimum, and {need.most:,} during"
            " an update at its maximum."
        )
        if free >= need.most:
            yield check.ok(facts)
        else:
            verdict = check.failed if free < need.least else check.warning
            yield verdict(f"{facts}{need.largest_part} Use a larger subnet, or fewer nodes.")
