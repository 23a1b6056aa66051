"""How a pool's nodes are paid for, and what that means for its size and zones."""

from datetime import datetime, timedelta
from typing import Literal

from eks_gpu.core.findings import Report
from eks_gpu.spec.pool import CapacityOrder, CapacitySpec, Market, PoolSpec

BlockPhase = Literal["before", "running", "ended"]

# EKS empties a Capacity Block's group this long before the block ends.
BLOCK_DRAIN = timedelta(minutes=40)
_KARPENTERS_ORDER = ("a reservation", Market.SPOT.value, Market.ON_DEMAND.value)


def check_capacity(spec: PoolSpec, report: Report) -> None:
    """`report` is at the pool."""
    if isinstance(spec.capacity, CapacitySpec):
        _check_one(spec.capacity, report.at("capacity"), is_written="capacity" in spec.model_fields_set)
    else:
        for index, one in enumerate(spec.capacity):
            _check_one(one, report.at("capacity", index), is_written=True)
        _check_order(spec, report.at("capacity"))
    if not (reservation := spec.capacity.reservation_id):
        return
    if not spec.markets and len(set(spec.zones)) != 1:
        report.at("zones").error("reservation-zone", f"{reservation} lives in one zone. Write `zones: [<that zone>]`.")
    elif not spec.zones:
        report.at("zones").error(
            "reservation-zone", f"{reservation} lives in one zone. Write `zones`, with that zone among them."
        )
    if spec.fallback_types and not spec.markets:
        report.at("fallbackTypes").error(
            "conflicting-keys", "A reservation holds one instance type. Remove `fallbackTypes`."
        )
    if spec.capacity.placement_group and spec.markets and len(set(spec.zones)) > 1:
        report.at("zones").error("reservation-zone", "A placement group holds nodes of one zone. Keep only its zone.")


def _check_order(spec: PoolSpec, report: Report) -> None:
    kinds = ["a reservation" if one.reservation_id else one.market.value for one in spec.capacities]
    if len(kinds) > 1 and not spec.uses_karpenter:
        report.error(
            "capacity-list",
            "A managed node group buys its nodes one way. Keep one entry, or write `provisioner: karpenter`, which"
            " falls back from one to the next.",
        )
    elif repeated := [kind for kind in _KARPENTERS_ORDER if kinds.count(kind) > 1]:
        report.error("capacity-order", f"The list has {repeated[0]} more than once. Keep one, or make a pool for each.")
    elif kinds != (order := sorted(kinds, key=_KARPENTERS_ORDER.index)):
        report.error(
            "capacity-order",
            f"Karpenter tries {', then '.join(order)}, whatever order is written. Write them in that order, or remove"
            " the one that you do not want first.",
        )


def _check_one(capacity: CapacitySpec, at_capacity: Report, *, is_written: bool) -> None:
    kinds = [capacity.reservation, capacity.capacity_block, capacity.market is Market.SPOT]
    if sum(map(bool, kinds)) > 1:
        at_capacity.error("conflicting-keys", "A pool buys its nodes one way. Keep spot, reservation or capacityBlock.")
    if capacity.placement_group and not capacity.reservation:
        at_capacity.at("placementGroup").error(
            "conflicting-keys",
            "`placementGroup` names the group that a `reservation` was made in, and there is none. Remove it, or write"
            " the reservation's ID: an unreserved EFA pool gets its own, and a Capacity Block takes none.",
        )
    # The reader drops an empty value, such as a template's ID that was never filled in.
    if is_written and not capacity.model_fields_set:
        at_capacity.warn(
            "empty-capacity",
            "`capacity` names no reservation or block, so the nodes are bought on demand. Fill in the ID, or write"
            " `capacity: on-demand`.",
        )
    _check_dates(capacity, at_capacity)


def block_phase(capacity: CapacitySpec | CapacityOrder, report: Report, now: datetime) -> BlockPhase | None:
    if not (capacity.capacity_block and capacity.start and capacity.end):
        return None
    if now < capacity.start:
        return "before"
    if now < capacity.end - BLOCK_DRAIN:
        return "running"
    report.at("end").warn(
        "block-ended",
        f"The block ends at {capacity.end:%Y-%m-%d %H:%M} UTC, so this pool no longer has a node group."
        " Remove the pool, or give it a new block.",
    )
    return "ended"


def _check_dates(capacity: CapacitySpec, report: Report) -> None:
    if not capacity.capacity_block:
        if not (capacity.start or capacity.end):
            return
        if capacity.reservation or capacity.market is Market.SPOT:
            report.error("conflicting-keys", "`start` and `end` belong to a `capacityBlock`. Remove them.")
        else:
            report.at("capacityBlock").error(
                "missing-key",
                "There are dates for a Capacity Block, but its ID is empty or missing. Write `capacityBlock: cr-...`,"
                " as `aws ec2 describe-capacity-reservations` shows it.",
            )
    elif not (capacity.start and capacity.end):
        report.error(
            "block-dates",
            "A Capacity Block has nodes only between its dates. Add `start` and `end`, such as 2027-03-01T11:30:00Z.",
        )
    elif capacity.end - BLOCK_DRAIN <= capacity.start:
        report.at("end").error("block-dates", "`end` is not after `start`. Copy both from the block's details in EC2.")
