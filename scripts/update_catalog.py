"""Regenerate the catalog of instance types from DescribeInstanceTypes and DescribeInstanceTypeOfferings.

By default the answers come from moto's copy of EC2's data, in this process: no account and no network are needed.
Prices are not in those answers; they are kept in eks_gpu/hardware/prices.py, and the types that lack one
are named. A type is refused until its GPU model has been added to eks_gpu/hardware/gpus.py.
"""

import argparse
import csv
import io
import os
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any
from unittest.mock import patch

import boto3

from eks_gpu.hardware import cpu_types, prices
from eks_gpu.hardware.catalog import DATA_FILE

Description = Mapping[str, Any]


@dataclass(frozen=True)
class Survey:
    source: str
    descriptions: Mapping[str, Description]
    offerings: Mapping[str, set[str]]  # instance types by region


def survey(session: Any, source: str, *, describe_once: bool) -> Survey:
    """AWS describes only the types that a region offers, so each region is asked for those not yet seen."""
    descriptions: dict[str, Description] = {}
    offerings: dict[str, set[str]] = {}
    for region in sorted(_regions(session)):
        ec2 = session.client("ec2", region_name=region)
        offered = _pages(ec2, "describe_instance_type_offerings", "InstanceTypeOfferings", LocationType="region")
        if names := {offering["InstanceType"] for offering in offered}:
            offerings[region] = names
        if not descriptions or (names - descriptions.keys() and not describe_once):
            for description in _pages(ec2, "describe_instance_types", "InstanceTypes"):
                descriptions.setdefault(description["InstanceType"], description)
    return Survey(source, descriptions, offerings)


def catalog_text(found: Survey) -> str:
    rows = [_row(each, found.offerings) for each in found.descriptions.values() if _nvidia_gpu(each)]
    rows.sort(key=lambda row: (_family(row["name"]), row["vcpus"], row["name"]))
    families: dict[bool, set[str]] = defaultdict(set)
    for name, description in found.descriptions.items():
        families[_nvidia_gpu(description) is not None].add(_family(name))

    text = io.StringIO()
    text.write(f"# Written by scripts/update_catalog.py from {found.source}. Do not edit.\n")
    text.write(f"# regions: {' '.join(sorted(found.offerings))}\n")
    text.write(f"# other families: {' '.join(sorted(families[False] - families[True]))}\n")
    writer = csv.DictWriter(text, fieldnames=list(rows[0]), lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def cpu_types_text(found: Survey) -> str:
    lines = [f"# Written by scripts/update_catalog.py from {found.source}. Do not edit."]
    lines.append(",".join(cpu_types.CpuType._fields))
    for name, description in sorted(found.descriptions.items()):
        if not _nvidia_gpu(description):
            network = description["NetworkInfo"]
            first_card = min(network["NetworkCards"], key=lambda card: card["NetworkCardIndex"])
            size = description["VCpuInfo"]["DefaultVCpus"], description["MemoryInfo"]["SizeInMiB"]
            row = name, *size, first_card["MaximumNetworkInterfaces"], network["Ipv4AddressesPerInterface"]
            architecture = max(description["ProcessorInfo"]["SupportedArchitectures"])  # old types list i386 too
            is_spot = "spot" in description["SupportedUsageClasses"]
            lines.append(",".join(map(str, (*row, architecture, int(is_spot), _fast_disks_gb(description)))))
    return "\n".join(lines) + "\n"


def _fast_disks_gb(description: Description) -> int:
    storage = description.get("InstanceStorageInfo", {})
    has_nvme = storage.get("NvmeSupport", "unsupported") != "unsupported"
    return storage["TotalSizeInGB"] if has_nvme and all(disk["Type"] == "ssd" for disk in storage["Disks"]) else 0


def _regions(session: Any) -> list[str]:
    enabled = session.client("ec2", region_name=prices.REGION).describe_regions()["Regions"]
    return [region["RegionName"] for region in enabled]


def _pages(ec2: Any, operation: str, key: str, **arguments: str) -> Iterator[Description]:
    for page in ec2.get_paginator(operation).paginate(**arguments):
        yield from page[key]


def _family(name: str) -> str:
    return name.partition(".")[0]


def _nvidia_gpu(description: Description) -> Description | None:
    return next(
        (gpu for gpu in description.get("GpuInfo", {}).get("Gpus", []) if gpu["Manufacturer"] == "NVIDIA"), None
    )


def _row(description: Description, offerings: Mapping[str, set[str]]) -> dict[str, Any]:
    name, gpu, network = description["InstanceType"], _nvidia_gpu(description) or {}, description["NetworkInfo"]
    cards = {card["NetworkCardIndex"]: card for card in network["NetworkCards"]}
    efa_cards = [index for index, card in sorted(cards.items()) if "efa-only" in card.get("InterfaceTypes", ())]
    if network["EfaSupported"] and not efa_cards:
        raise SystemExit(f"{name} supports EFA, but no card lists its interface types. Upgrade botocore.")
    return {
        "name": name,
        "gpu": gpu["Name"],
        "gpu_count": gpu["Count"],
        "gpu_share": f"{gpu.get('GpuPartitionSize', 1):g}",
        "gpu_memory_mib": gpu["MemoryInfo"]["SizeInMiB"],
        "vcpus": description["VCpuInfo"]["DefaultVCpus"],
        "memory_mib": description["MemoryInfo"]["SizeInMiB"],
        "architecture": "arm64" if "arm64" in description["ProcessorInfo"]["SupportedArchitectures"] else "x86_64",
        "card0_max_interfaces": cards[0]["MaximumNetworkInterfaces"],
        "ipv4_per_interface": network["Ipv4AddressesPerInterface"],
        "local_nvme_gb": description.get("InstanceStorageInfo", {}).get("TotalSizeInGB", 0),
        "usage_classes": " ".join(sorted(description["SupportedUsageClasses"])),
        "efa_cards": " ".join(map(str, efa_cards)),
        "regions": " ".join(region for region, names in sorted(offerings.items()) if name in names),
    }


@contextmanager
def _moto_session() -> Iterator[Any]:
    from moto import mock_aws

    # The user's profile and endpoint settings must not send a request past moto.
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("AWS_", "TEST_"))}
    environment |= {"AWS_CONFIG_FILE": os.devnull, "AWS_SHARED_CREDENTIALS_FILE": os.devnull}
    environment |= {"AWS_EC2_METADATA_DISABLED": "true", "MOTO_EC2_LOAD_DEFAULT_AMIS": "false"}
    with patch.dict(os.environ, environment, clear=True), mock_aws():
        yield boto3.Session(aws_access_key_id="testing", aws_secret_access_key="testing")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--aws", action="store_true", help="ask AWS with your credentials, in every enabled region")
    parser.add_argument(
        "--out", type=Path, default=DATA_FILE, help="default: the package's. cpu_types.csv goes beside it"
    )
    arguments = parser.parse_args()
    if arguments.aws:
        found = survey(boto3.Session(), "the EC2 API", describe_once=False)
    else:
        with _moto_session() as session:
            found = survey(session, f"moto {version('moto')}", describe_once=True)
    arguments.out.write_text(catalog_text(found), encoding="utf-8")
    arguments.out.with_name(cpu_types.DATA_FILE.name).write_text(cpu_types_text(found), encoding="utf-8")

    names = [name for name, description in found.descriptions.items() if _nvidia_gpu(description)]
    print(f"Wrote {len(names)} types in {len(found.offerings)} regions to {arguments.out}.")
    if unpriced := sorted(name for name in names if prices.hourly_usd(name) is None):
        print(f"No price in prices.py: {', '.join(unpriced)}.")


if __name__ == "__main__":
    main()
