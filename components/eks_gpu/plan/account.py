"""What only the AWS account knows, as plain data, and the stand-in that offline commands use."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime

from eks_gpu.core.findings import Report
from eks_gpu.spec.platform import PlatformSpec

STAND_IN_ACCOUNT_ID = "000000000000"
MAX_ZONE_NUMBER = 7

_NO_CONTROL_PLANE = {"use1-az3", "usw1-az2", "cac1-az3"}
_USABLE_ZONES = {"us-east-1": 5, "us-west-1": 2, "us-west-2": 4, "ap-northeast-2": 4, "ca-central-1": 3}


@dataclass(frozen=True)
class Zone:
    name: str
    id: str

    @property
    def number(self) -> int:
        return int(self.id.rpartition("-az")[2])

    @property
    def holds_control_plane(self) -> bool:
        return self.id not in _NO_CONTROL_PLANE


@dataclass(frozen=True)
class Subnet:
    vpc_id: str
    zone: Zone
    public: bool = False
    prefix_length: int = 0


@dataclass(frozen=True)
class FoundCluster:
    """The cluster that `cluster.existing` names."""

    arn: str
    version: str
    endpoint: str
    authority: str
    vpc_id: str
    subnet_ids: tuple[str, ...]
    security_group_id: str
    oidc_issuer: str
    oidc_provider_arn: str | None  # None: IAM has no provider for the issuer
    oidc_audiences: tuple[str, ...] = ("sts.amazonaws.com",)
    status: str = "ACTIVE"
    authentication_mode: str = "API"
    is_ipv6: bool = False
    service_cidr: str = "172.20.0.0/16"
    # The Kubernetes groups of teams' roles whose access entry is not ours.
    others_entries: Mapping[str, tuple[str, ...]] = field(default_factory=dict)


@dataclass(frozen=True)
class Account:
    region: str
    zones: tuple[Zone, ...]
    # Zone IDs by instance type. A type that was not looked up counts as offered everywhere.
    offerings: Mapping[str, frozenset[str]] = field(default_factory=dict)
    subnets: Mapping[str, Subnet] = field(default_factory=dict)
    vpc_cidr: str | None = None
    deployer: str | None = None
    stand_in: bool = False
    cluster: FoundCluster | None = None
    now: datetime = field(default_factory=lambda: datetime.now(UTC), compare=False)  # when it was looked up

    def offers(self, instance_type: str, zone: Zone) -> bool:
        return instance_type not in self.offerings or zone.id in self.offerings[instance_type]

    def find(self, zone: str) -> Zone | None:
        return next((known for known in self.zones if zone in (known.name, known.id)), None)

    def resolve(self, zones: Iterable[str], report: Report) -> tuple[Zone, ...]:
        """The zones that these names and IDs mean, each once and in the order given."""
        found = {zone: self.find(zone) for zone in zones}
        for zone in (zone for zone, known in found.items() if known is None):
            choices = f"{self.region}a" if self.stand_in else ", ".join(known.name for known in self.zones)
            report.error("unknown-zone", f"{zone} is not a zone of {self.region}. Name one that is, such as {choices}.")
        return tuple(dict.fromkeys(known for known in found.values() if known))


def partition_of(region: str) -> str:
    if region.startswith("cn-"):
        return "aws-cn"
    return "aws-us-gov" if region.startswith("us-gov-") else "aws"


def aws_domain(region: str) -> str:
    return "amazonaws.com.cn" if partition_of(region) == "aws-cn" else "amazonaws.com"


def managed_policy(region: str, name: str) -> str:
    return f"arn:{partition_of(region)}:iam::aws:policy/{name}"


def oidc_provider_arn(cluster_arn: str, issuer: str) -> str:
    _, partition, _, _, account, _ = cluster_arn.split(":", 5)
    return f"arn:{partition}:iam::{account}:oidc-provider/{issuer.removeprefix('https://')}"


def pool_zones(spec: PlatformSpec) -> list[str]:
    lustres = [entry.zone for entry in spec.storage.values() if entry.zone and not entry.id]  # each needs a subnet too
    return [zone for pool in spec.all_pools for zone in pool.zones] + lustres


def stand_in_account(spec: PlatformSpec) -> Account:
    """An account in which every zone that the file names exists, and offers every type."""
    named = [*spec.network.zones, *pool_zones(spec)]
    candidates = stand_in_zones(spec.region)
    usual = candidates[: max(_USABLE_ZONES.get(spec.region, 3), len(spec.network.private_subnet_ids))]
    wanted = [zone for zone in candidates if zone.name in named or zone.id in named]
    homes = dict.fromkeys([*wanted, *usual])
    cluster = _stand_in_cluster(spec, homes) if spec.cluster.existing else None
    vpc_id = cluster.vpc_id if cluster else spec.network.vpc_id or ""
    subnet_ids = cluster.subnet_ids if cluster else spec.network.private_subnet_ids
    return Account(
        region=spec.region,
        zones=tuple(zone for zone in candidates if zone in homes),
        subnets={id_: Subnet(vpc_id, zone) for id_, zone in zip(subnet_ids, homes, strict=False)},
        stand_in=True,
        cluster=cluster,
    )


def _stand_in_cluster(spec: PlatformSpec, zones: Iterable[Zone]) -> FoundCluster:
    arn = f"arn:{partition_of(spec.region)}:eks:{spec.region}:{STAND_IN_ACCOUNT_ID}:cluster/{spec.cluster.existing}"
    issuer = "https://oidc.eks.invalid/id/stand-in"
    return FoundCluster(
        arn=arn,
        version=spec.cluster.version,
        endpoint="https://stand-in.eks.invalid",
        authority="c3RhbmQtaW4=",
        vpc_id=spec.network.vpc_id or "stand-in-vpc",
        subnet_ids=spec.network.private_subnet_ids or tuple(f"stand-in-subnet-{zone.id}" for zone in zones),
        security_group_id="stand-in-sg-cluster",
        oidc_issuer=issuer,
        oidc_provider_arn=oidc_provider_arn(arn, issuer),
    )


def stand_in_zones(region: str) -> list[Zone]:
    """Which ID a zone name has differs between accounts, so this pairing is made up."""
    area, *words, number = region.split("-")
    points = re.findall(r"north|south|east|west|[a-z]+", "-".join(words))
    prefix = area + "".join(point[0] for point in points) + number
    ids = sorted((f"{prefix}-az{n}" for n in range(1, MAX_ZONE_NUMBER + 1)), key=lambda id_: id_ in _NO_CONTROL_PLANE)
    return [Zone(f"{region}{letter}", id_) for letter, id_ in zip("abcdefg", ids, strict=True)]
