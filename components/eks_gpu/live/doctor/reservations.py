"""Each pool's Capacity Reservation or Capacity Block against what the stack file says of it."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta

from eks_gpu.live.doctor.deployed import Deployed
from eks_gpu.live.results import Check, Result, UnansweredError
from eks_gpu.live.session import Answer, Aws, tags_of
from eks_gpu.plan.platform import PlatformPlan
from eks_gpu.plan.pools.base import BasePoolPlan

_NOTICE = timedelta(days=30)
# Until it starts, a block has a count of 0, and this tag holds what was bought.
_BOUGHT_TAG = "aws:ec2capacityreservation:incrementalRequestedQuantity"


def check_reservations(aws: Aws, plan: PlatformPlan, live: Deployed | None) -> Iterator[Result]:
    users: dict[str, list[BasePoolPlan]] = {}
    for pool in plan.all_pools.values():
        if (id_ := pool.spec.capacity.reservation_id) and pool.block_phase != "ended":
            users.setdefault(id_, []).append(pool)
    for id_, pools in users.items():
        check = Check("reservation", id_)
        try:
            found = aws.items(
                "ec2", "describe_capacity_reservations", "CapacityReservations", CapacityReservationIds=[id_]
            )
        except UnansweredError as error:
            if not error.code.startswith("InvalidCapacityReservationId"):
                yield check.unknown(error)
                continue
            found = []
        if found:
            yield from _compare(check, found[0], pools, own=_held(live, id_, pools) if live else 0)
        else:
            yield check.failed(
                f"This account has no such reservation in {aws.region}. Correct the ID, or have it shared."
            )


def _held(live: Deployed, id_: str, pools: Sequence[BasePoolPlan]) -> int:
    by_karpenter = sum(one.get("CapacityReservationId") == id_ for one in live.instances)
    return by_karpenter + sum(live.group_size(pool.name) for pool in pools)


def _compare(check: Check, reservation: Answer, pools: Sequence[BasePoolPlan], *, own: int) -> Iterator[Result]:
    bound = [pool for pool in pools if not pool.spec.markets]  # the others buy what it cannot hold
    results = [
        *(check.failed(f"Pool {pool.name}: {problem}") for pool in pools for problem in _mismatches(reservation, pool)),
        *(_size(check, reservation, sum(pool.max_nodes for pool in bound), own) if bound else ()),
        *_life(check, reservation, (bound or pools)[0]),
    ]
    amount = "enough" if bound else reservation["TotalInstanceCount"]
    about = f"{reservation['InstanceType']} in {reservation['AvailabilityZone']}"
    yield from results or [check.ok(f"It holds {amount} {about}, and is {reservation['State']}.")]


def _mismatches(reservation: Answer, pool: BasePoolPlan) -> Iterator[str]:
    spec, capacity = pool.spec, pool.spec.capacity
    if (type_ := reservation["InstanceType"]) not in (spec.instance_type, *spec.fallback_types):
        yield f"it holds {type_}, not {spec.instance_type}. Set `instanceType: {type_}`."
    zone = reservation["AvailabilityZone"]
    if not {zone, reservation.get("AvailabilityZoneId")} & set(spec.zones):
        fix = "Add that to `zones`." if spec.markets else f"Set `zones: [{zone}]`."
        yield f"it is in {zone}, not {' or '.join(spec.zones)}. {fix}"
    if (platform := reservation.get("InstancePlatform", "Linux/UNIX")) != "Linux/UNIX":
        yield f"it is for {platform}, which EKS's images cannot use. Reserve Linux/UNIX."
    is_block = reservation.get("ReservationType") == "capacity-block"
    if is_block != bool(capacity.capacity_block):
        key = "capacityBlock" if is_block else "reservation"
        yield f"it is {'a' if is_block else 'not a'} Capacity Block. Name it as `capacity.{key}`."
    elif is_block:
        for key, written in (("start", capacity.start), ("end", capacity.end)):
            if (actual := reservation[f"{key.title()}Date"].astimezone(UTC).replace(microsecond=0)) != written:
                yield f"its {key} is not the stack file's. Set `capacity.{key}: {actual:%Y-%m-%dT%H:%M:%SZ}`."
    elif (group := reservation.get("PlacementGroupArn", "").partition("/")[2] or None) != capacity.placement_group:
        fix = f"Set `capacity.placementGroup: {group}`." if group else "Remove `capacity.placementGroup`."
        yield f"it was made in {f'the placement group {group}' if group else 'no placement group'}. {fix}"


def _size(check: Check, reservation: Answer, needed: int, own: int) -> Iterator[Result]:
    total = reservation["TotalInstanceCount"] or int(tags_of(reservation).get(_BOUGHT_TAG, 0))
    if not total:
        yield check.unknown(f"EC2 gives no size while it is {reservation['State']}.")
    elif total < needed:
        yield check.failed(f"It holds {total} instances, and the stack may start {needed}. Lower `nodes.max`.")
    elif reservation["State"] == "active" and (room := reservation["AvailableInstanceCount"] + own) < needed:
        yield check.warning(
            f"Other instances use part of it, which leaves {room} of the {needed} that the stack may start."
        )


def _life(check: Check, reservation: Answer, pool: BasePoolPlan) -> Iterator[Result]:
    state, end = reservation["State"], reservation.get("EndDate")
    if state != "active" and pool.spec.markets:
        yield check.warning(f"It is {state}, so Karpenter buys every node {pool.spec.markets[0].value} instead.")
    elif state != "active" and not (state == "scheduled" and pool.block_phase == "before"):
        yield check.failed(f"It is {state}, so no node can start in it. Wait until it is active, or name another.")
    elif pool.block_phase is None and end and end < datetime.now(UTC) + _NOTICE:
        yield check.warning(f"It ends on {end:%Y-%m-%d}, and no node can start in it after that. Extend it.")
