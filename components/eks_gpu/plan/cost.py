"""What a stack costs in a month at its smallest and at its largest, and whether the budget allows that."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from eks_gpu.core.findings import Report
from eks_gpu.hardware import prices
from eks_gpu.hardware.prices import HOURS_PER_MONTH
from eks_gpu.plan.cluster.control_plane import ClusterPlan
from eks_gpu.plan.network import NetworkPlan
from eks_gpu.plan.node_groups import NodeGroupPlan
from eks_gpu.plan.pools.base import BasePoolPlan
from eks_gpu.plan.pools.pool import PoolPlan
from eks_gpu.plan.pools.sharing import Slot
from eks_gpu.plan.serving.balancers import https_balancers
from eks_gpu.spec.platform import PlatformSpec
from eks_gpu.spec.pool import Market
from eks_gpu.spec.triton import Exposure

_KMS_KEYS = 1  # the cluster's own, for Kubernetes secrets
# A stack this close to its budget may be over it in a region that is dearer than the price list's.
_REGIONAL_MARGIN = 1.25


@dataclass(frozen=True)
class CostItem:
    name: str
    monthly_min: float
    monthly_max: float
    note: str = ""


@dataclass(frozen=True)
class BlockCost:
    """A Capacity Block is paid once, in advance, at the price of that day. This is its cost at the on-demand price."""

    pool: str
    nodes: int
    hours: float
    total_usd: float | None


@dataclass(frozen=True)
class CostPlan:
    items: tuple[CostItem, ...]
    blocks: tuple[BlockCost, ...]  # in neither total, and not held against the budget
    unpriced: tuple[str, ...]  # instance types that the totals leave out
    basis: str

    @property
    def monthly_min(self) -> float:
        return round(sum(item.monthly_min for item in self.items), 2)

    @property
    def monthly_max(self) -> float:
        return round(sum(item.monthly_max for item in self.items), 2)


def slot_hourly_usd(pool: PoolPlan, slot: Slot) -> float | None:
    """A node's slots add up to the node's price."""
    hourly = pool.machine.hourly_usd
    return None if hourly is None else hourly / pool.machine.type.gpu_count * slot.gpu_fraction


def plan_cost(
    spec: PlatformSpec,
    *,
    pools: Mapping[str, BasePoolPlan],
    network: NetworkPlan,
    cluster: ClusterPlan,
    report: Report,
    further: Iterable[CostItem] = (),
) -> CostPlan:
    """`report` is at the top of the file."""
    by_the_hour = [pool for pool in pools.values() if not pool.spec.capacity.capacity_block]
    unpriced = [name for pool in by_the_hour for name in _unpriced_types(pool, spec, report.at(pool.key))]
    system_nodes = []
    if cluster.system:
        system_nodes = [_system_nodes(spec, cluster.system, report.at("cluster", "systemNodes", "instanceType"))]
        unpriced += [] if system_nodes[0].monthly_max else [cluster.system.instance_type]
    items = (
        *map(_pool_nodes, by_the_hour),
        *system_nodes,
        _node_disks(pools, cluster),
        *_fixed_items(spec, network, cluster),
        *further,
    )
    plan = CostPlan(
        items=items,
        blocks=tuple(_blocks(pools)),
        unpriced=tuple(dict.fromkeys(unpriced)),
        basis=_basis(spec, by_the_hour),
    )
    if spec.budget:
        own_prices = all(pool.spec.hardware and pool.spec.hardware.hourly_usd for pool in by_the_hour)
        region = prices.REGION if own_prices else spec.region
        _check_budget(plan, spec.budget.monthly_usd, region, report.at("budget", "monthlyUsd"))
    return plan


def _pool_nodes(pool: BasePoolPlan) -> CostItem:
    machine, capacity = pool.machine, pool.spec.capacity
    fewest = pool.min_nodes
    if capacity.reservation:  # its size is not in the file
        fewest = 1 if pool.spec.markets else pool.max_nodes
    notes = [f"{_count(fewest, pool.max_nodes)} x {machine.type.name}"]
    if capacity.reservation:
        notes.append("reserved: billed even when idle")
    if Market.SPOT in pool.spec.markets:
        notes.append("spot, at the on-demand ceiling")
    if machine.hourly_usd is None:
        notes.append("price unknown")
    elif machine.hourly_usd != pool.hourly_prices[machine.type.name]:
        notes.append("maximum at the dearest fallback")
    known = [price or 0 for price in pool.hourly_prices.values()]
    return CostItem(
        f"Pool {pool.name}",
        fewest * known[0] * HOURS_PER_MONTH,
        pool.max_nodes * max(known) * HOURS_PER_MONTH,
        ", ".join(notes),
    )


def _unpriced_types(pool: BasePoolPlan, spec: PlatformSpec, report: Report) -> list[str]:
    names = [name for name, price in pool.hourly_prices.items() if price is None]
    if not names:
        return []
    cause = f"eks-gpu has no price for {' or '.join(names)}"
    fix = "Give the pool `hardware: {hourlyUsd: <what one node costs>}`"
    if spec.budget:
        report.at("instanceType").error("no-price", f"{cause}, so the stack cannot be held to its budget. {fix}.")
    else:
        report.at("instanceType").warn("no-price", f"{cause}, so the monthly cost leaves it out. {fix}.")
    return names


def _system_nodes(spec: PlatformSpec, nodes: NodeGroupPlan, report: Report) -> CostItem:
    name = nodes.instance_type
    note = f"{_count(nodes.min_nodes, nodes.max_nodes)} x {name}"
    hourly = prices.hourly_usd(name)
    if hourly is None:
        hourly = prices.dearest_of_size(name)
        note += ", price guessed" if hourly else ", price unknown"
        effect = f"guesses ${hourly:.2f} an hour" if hourly else "leaves it out"
        complain = report.error if spec.budget and not hourly else report.warn
        complain(
            "no-price",
            f"eks-gpu has no price for {name}, so the monthly cost {effect}. A type such as m7i.xlarge has one.",
        )
    monthly = (hourly or 0) * HOURS_PER_MONTH
    return CostItem("System nodes", nodes.min_nodes * monthly, nodes.max_nodes * monthly, note)


def _node_disks(pools: Mapping[str, BasePoolPlan], cluster: ClusterPlan) -> CostItem:
    least = cluster.system.min_nodes * cluster.system.template.disk_gib if cluster.system else 0
    most = cluster.system.max_nodes * cluster.system.template.disk_gib if cluster.system else 0
    faster_least = faster_most = 0.0
    for pool in pools.values():
        if pool.block_phase != "ended":
            least += pool.min_nodes * pool.spec.disk_gib
            most += pool.max_nodes * pool.spec.disk_gib
            faster_least += pool.min_nodes * pool.disks.throughput_monthly_usd
            faster_most += pool.max_nodes * pool.disks.throughput_monthly_usd
    rate = prices.GP3_GIB_MONTHLY
    note = f"{_count(least, most)} GiB of gp3{', and throughput for fastStart' if faster_most else ''}"
    return CostItem("Node disks", least * rate + faster_least, most * rate + faster_most, note)


def _fixed_items(spec: PlatformSpec, network: NetworkPlan, cluster: ClusterPlan) -> Iterator[CostItem]:
    if not spec.cluster.existing:
        yield _hourly("Control plane", prices.CONTROL_PLANE_HOURLY)
    if cluster.extended_support:
        yield _hourly("Extended support", prices.EXTENDED_SUPPORT_HOURLY, f"Kubernetes {cluster.version}")
    if gateways := network.nat_gateways:
        each = prices.NAT_GATEWAY_HOURLY + prices.PUBLIC_ADDRESS_HOURLY
        yield _hourly("NAT gateways", gateways * each, f"{gateways}, each with a public address")
    if interfaces := network.endpoint_interfaces:
        note = f"{len(network.endpoints)}, in {len(network.endpoint_zones)} of the zones"
        yield _hourly("VPC endpoints", interfaces * prices.ENDPOINT_HOURLY, note)
    if balancers := sum(service.expose is Exposure.VPC for service in spec.triton.values()):
        yield _hourly("Load balancers", balancers * prices.LOAD_BALANCER_HOURLY, f"{balancers} internal")
    if https := https_balancers(spec.triton):
        public = sum(https.values())  # each has an address in every zone
        hourly = len(https) * prices.LOAD_BALANCER_HOURLY + public * len(network.zones) * prices.PUBLIC_ADDRESS_HOURLY
        yield _hourly("HTTPS load balancers", hourly, f"{len(https) - public} internal, {public} public")
    if spec.install.monitoring:
        volumes = spec.monitoring.volumes_gib * prices.GP3_GIB_MONTHLY
        yield CostItem("Monitoring volumes", volumes, volumes, f"{spec.monitoring.volumes_gib:,} GiB of gp3")
    if not (spec.cluster.existing or spec.kms_key):
        keys = _KMS_KEYS * prices.KMS_KEY_MONTHLY
        yield CostItem("KMS key", keys, keys)


def _blocks(pools: Mapping[str, BasePoolPlan]) -> Iterator[BlockCost]:
    for pool in pools.values():
        capacity, hourly = pool.spec.capacity, pool.machine.hourly_usd
        if capacity.capacity_block and capacity.start and capacity.end:
            hours = (capacity.end - capacity.start).total_seconds() / 3600
            yield BlockCost(pool.name, pool.max_nodes, hours, hourly and round(pool.max_nodes * hours * hourly, 2))


def _basis(spec: PlatformSpec, pools: list[BasePoolPlan]) -> str:
    sentences = [f"On-demand list prices of {prices.DATE} in {prices.REGION}, at {HOURS_PER_MONTH} hours a month."]
    if spec.region != prices.REGION:
        sentences.append(f"Prices in {spec.region} may be higher.")
    if any(pool.spec.hardware and pool.spec.hardware.hourly_usd for pool in pools):
        sentences.append("A pool's `hardware.hourlyUsd` replaces the list price.")
    if any(Market.SPOT in pool.spec.markets for pool in pools):
        sentences.append("Spot is counted at the on-demand price, its ceiling.")
    reserved = [pool.spec for pool in pools if pool.spec.capacity.reservation]
    if any(not pool.markets for pool in reserved):
        sentences.append("A reservation is counted as holding its pool's maximum, used or not.")
    if any(pool.markets for pool in reserved):
        sentences.append("A reservation with a fallback is counted as one node at least, but all of it is billed.")
    if spec.cluster.existing:
        sentences.append(f"Only what the stack adds to {spec.cluster.existing} is counted.")
        sentences.append("That cluster was not asked: its version is the file's, and its network a stand-in.")
    sentences.append("Traffic, logs and S3 are billed by use and not included.")
    if spec.monitoring.managed_prometheus:
        sentences.append("So is Amazon Managed Prometheus, which bills each sample.")
    return " ".join(sentences)


def _check_budget(plan: CostPlan, budget: float, region: str, report: Report) -> None:
    if plan.monthly_max > budget:
        dearest = sorted(plan.items, key=lambda item: -item.monthly_max)[:3]
        parts = "; ".join(f"{item.name}, {_usd(item.monthly_max)}" for item in dearest)
        fix = "Lower a pool's `nodes.max`, choose a cheaper type, or raise"
        if plan.monthly_min > budget:
            fix = f"Even at its minimum it costs {_usd(plan.monthly_min)}. Run fewer or cheaper nodes, or raise"
        report.error(
            "over-budget",
            f"With every pool at its maximum the stack costs {_usd(plan.monthly_max)} a month, over the budget of"
            f" {_usd(budget)}. The largest parts: {parts}. {fix} `monthlyUsd`.",
        )
    elif region != prices.REGION and plan.monthly_max * _REGIONAL_MARGIN > budget:
        report.warn(
            "near-budget",
            f"The stack's maximum of {_usd(plan.monthly_max)} is close to the budget, at the prices of {prices.REGION}."
            f" Those of {region} may be higher: give them with each pool's `hardware.hourlyUsd`, or leave more room.",
        )


def _hourly(name: str, rate: float, note: str = "") -> CostItem:
    return CostItem(name, rate * HOURS_PER_MONTH, rate * HOURS_PER_MONTH, note)


def _count(least: int, most: int) -> str:
    return f"{most:,}" if least == most else f"{least:,}-{most:,}"


def _usd(amount: float) -> str:
    return f"${amount:,.2f}".removesuffix(".00") if amount < 10_000 else f"${amount:,.0f}"
