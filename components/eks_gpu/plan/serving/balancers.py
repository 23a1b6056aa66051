"""Where a stack's load balancers stand, and so which addresses their traffic comes from."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from ipaddress import IPv4Network, collapse_addresses

from eks_gpu.core.findings import Report
from eks_gpu.plan.account import Zone
from eks_gpu.plan.encryption import region_of
from eks_gpu.plan.network import NetworkPlan
from eks_gpu.plan.ranges import PRIVATE_RANGES
from eks_gpu.plan.serving.https import balancer_name
from eks_gpu.spec.triton import TritonSpec

_SMALLEST_SUBNET = 27  # that an application load balancer takes


@dataclass(frozen=True)
class Sources:
    """The ranges from which a load balancer's requests and health checks reach a service's pods."""

    ranges: tuple[str, ...] = ()
    hold_pods: bool = False  # so a rule that admits them admits every pod too


def balancer_sources(service: TritonSpec, network: NetworkPlan | None) -> Sources:
    """`network` is None where nothing is known of the VPC."""
    if not service.has_load_balancer:
        return Sources()
    if network is None or not network.new_subnets:
        known = [network.cidr] if network and network.cidr else []
        return Sources(_merged([*PRIVATE_RANGES, *known]), hold_pods=True)
    if service.https and service.https.public:
        return Sources(_merged(subnet.public_cidr for subnet in network.new_subnets))
    if service.https and (own := balancer_subnets(network)):
        return Sources(_merged(own.values()))
    return Sources(_merged(subnet.private_cidr for subnet in network.new_subnets), hold_pods=True)


def balancer_subnets(network: NetworkPlan) -> dict[Zone, str]:
    """Subnets for internal HTTPS alone, so that a NetworkPolicy can tell a balancer from a pod. Empty without room."""
    if not (network.cidr and network.new_subnets):
        return {}
    # The VPC's last 64th follows the public subnets, and no zone has it.
    *_, spare = IPv4Network(network.cidr).subnets(prefixlen_diff=6)
    parts = list(spare.subnets(prefixlen_diff=3))
    if parts[0].prefixlen > _SMALLEST_SUBNET:
        return {}
    return {subnet.zone: str(parts[subnet.zone.number - 1]) for subnet in network.new_subnets}


def https_balancers(services: Mapping[str, TritonSpec]) -> dict[str, bool]:
    """Each application load balancer, and whether it is public."""
    return {balancer_name(name, spec.https): spec.https.public for name, spec in services.items() if spec.https}


def check_certificate_regions(services: Mapping[str, TritonSpec], report: Report, *, region: str) -> None:
    """`report` is at `triton`."""
    for name, spec in services.items():
        if spec.https and spec.https.certificate and (home := region_of(spec.https.certificate)) != region:
            report.at(name, "expose", "certificate").error(
                "certificate-region",
                f"This certificate is in {home}, and a load balancer takes only those of its own region. Request or"
                f" import one in {region}.",
            )


def _merged(ranges: Iterable[str]) -> tuple[str, ...]:
    return tuple(map(str, collapse_addresses(map(IPv4Network, ranges))))
