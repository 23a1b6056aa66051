"""What doctor says of buckets and file systems, on moto."""

import json
from types import SimpleNamespace

import pytest

from eks_gpu.live.doctor import storage as storage_checks
from eks_gpu.live.doctor.inventory import listings
from eks_gpu.live.doctor.leftovers import check_leftovers
from eks_gpu.live.results import Check
from eks_gpu.plan.storage.replacement import Record
from tests.support.account import having, make_vpc
from tests.support.findings import planned


def make_efs(aws, token, *, subnets=(), tags=()):
    efs = aws.client("efs")
    id_ = efs.create_file_system(CreationToken=token, Encrypted=True, Tags=list(tags))["FileSystemId"]
    for subnet in subnets:
        efs.create_mount_target(FileSystemId=id_, SubnetId=subnet, SecurityGroups=[make_group(aws, f"{token}{subnet}")])
    return id_


def make_group(aws, name):
    return aws.client("ec2").create_security_group(GroupName=name, Description="Theirs")["GroupId"]


def test_doctor_looks_up_what_storage_names_and_what_an_edit_would_lose(aws, doctor):
    aws.client("s3").create_bucket(Bucket="acme")
    aws.client("s3").put_object(Bucket="acme", Key="weights/a", Body=b"")
    for name in ("retyped", "removed"):
        record = Record("fs-0123456789abcdef0", "efs").text
        aws.client("ssm").put_parameter(Name=f"/eks-gpu/eks-gpu/test/storage/{name}", Value=record, Type="String")
    storage = {
        "retyped": {"type": "s3", "source": "s3://acme/weights"},
        "empty": {"type": "s3", "source": "s3://acme/weight"},
        "no-bucket": {"type": "s3", "source": "s3://no-such-bucket"},
        "no-efs": {"type": "efs", "id": "fs-0fedcba9876543210"},
        "no-lustre": {"type": "lustre", "id": "fs-0fedcba9876543210", "mountName": "a"},
        "free": {"type": "efs", "id": make_efs(aws, "free")},
        "elsewhere": {"type": "efs", "id": make_efs(aws, "elsewhere", subnets=make_vpc(aws)[1])},
    }
    results = doctor(f"eks-gpu:storage: {json.dumps(storage)}")
    assert {one["subject"]: one["status"] for one in having(results, "storage")} == {
        **dict.fromkeys(("retyped", "free"), "ok"),
        "empty": "warning",
        **dict.fromkeys(("no-bucket", "no-efs", "no-lustre", "elsewhere"), "failed"),
    }
    edits = {one["subject"]: one["status"] for one in having(results, "edit")}
    assert edits == {"storage.retyped.type": "failed", "storage.removed": "warning"}


def test_removing_the_last_file_system_warns_of_its_data_too(aws, doctor):
    name, record = "/eks-gpu/eks-gpu/test/storage/last", Record("fs-0123456789abcdef0", "efs").text
    aws.client("ssm").put_parameter(Name=name, Value=record, Type="String")
    warnings = {one["subject"]: one["message"] for one in having(doctor(), "edit", "warning")}
    aws.client("ssm").delete_parameter(Name=name)

    assert "fs-0123456789abcdef0 and all its data will go" in warnings["storage.last"]


def test_a_file_system_that_outlived_its_cluster_is_found_with_its_mount_targets(aws):
    tags, (_, subnets) = [{"Key": "eks-gpu:cluster", "Value": "gone"}], make_vpc(aws)
    efs = make_efs(aws, "ours", subnets=subnets, tags=tags)
    make_efs(aws, "anothers", tags=[{"Key": "eks-gpu:cluster", "Value": "other"}])
    made = aws.client("fsx").create_file_system(FileSystemType="LUSTRE", SubnetIds=subnets[:1], Tags=tags)
    lustre = made["FileSystem"]["FileSystemId"]

    left = {one.subject: [line.split()[1:3] for line in one.commands] for one in check_leftovers(aws, "gone")}

    target = ["efs", "delete-mount-target"]
    assert left == {efs: [target, target, ["efs", "delete-file-system"]], lustre: [["fsx", "delete-file-system"]]}
    assert {one.id for one in listings(aws, "gone")["file systems"]() if one.holds_data} == {efs, lustre}


@pytest.mark.parametrize(
    ("port", "tag", "fails"), [(2049, "team", True), (2049, "eks-gpu:cluster", False), (22, "team", False)]
)
def test_a_rule_that_the_group_has_from_elsewhere_cannot_be_added(monkeypatch, port, tag, fails):
    nodes, group = "sg-0fedcba9876543210", "sg-0123456789abcdef0"
    rule = {"IsEgress": False, "IpProtocol": "tcp", "FromPort": port, "ToPort": port}
    rule |= {"ReferencedGroupInfo": {"GroupId": nodes}, "Tags": [{"Key": tag, "Value": "a"}]}
    cluster = {"resourcesVpcConfig": {"clusterSecurityGroupId": nodes}}
    monkeypatch.setattr(storage_checks, "describe_cluster", lambda *_: cluster)
    ec2 = SimpleNamespace(items=lambda *_, **__: [rule])
    plan, _ = planned(storage={"a": {"type": "efs", "id": "fs-0123456789abcdef0", "securityGroupId": group}})
    results = storage_checks._open_already(ec2, Check("storage", "a"), plan.storage.volumes["a"], "shared")
    assert ["openToNodes: false" in one.message for one in results] == [True] * fails
