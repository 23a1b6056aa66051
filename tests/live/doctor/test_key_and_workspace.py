"""The user's key and workspace. The policies are those of AWS's guides to Auto Scaling, CloudWatch Logs and EKS."""

import json
import shlex
from dataclasses import replace

import pytest

from eks_gpu.live.doctor.deployed import Deployed
from eks_gpu.live.doctor.encryption import KeyUsers, check_kms_key
from eks_gpu.live.doctor.key_edits import check_cluster_key, check_disk_keys, check_retention
from eks_gpu.live.doctor.workspace import check_workspace
from eks_gpu.plan.pools.managed_group import managed_group
from tests.support.account import having, watch_calls
from tests.support.company import KEY, OTHER_KEY, WORKSPACE
from tests.support.permissions import denied

IAM = "arn:aws:iam::123456789012"
CALLER = "arn:aws:sts::123456789012:assumed-role/platform/me"
SCALING = f"{IAM}:role/aws-service-role/autoscaling.amazonaws.com/AWSServiceRoleForAutoScaling"
USE = ["kms:Encrypt", "kms:Decrypt", "kms:ReEncrypt*", "kms:GenerateDataKey*", "kms:DescribeKey"]
FOR_AWS = {"Bool": {"kms:GrantIsForAWSResource": True}}


def allow(principal, actions, condition=None):
    statement = {"Effect": "Allow", "Principal": principal, "Action": actions, "Resource": "*"}
    return statement | ({"Condition": condition} if condition else {})


def logs(group="*"):
    context = {"kms:EncryptionContext:aws:logs:arn": f"arn:aws:logs:us-east-1:123456789012:log-group:{group}"}
    return allow({"Service": "logs.us-east-1.amazonaws.com"}, USE, {"ArnLike": context})


def deny(condition):
    return allow("*", "kms:Decrypt", condition) | {"Effect": "Deny"}


ACCOUNT = allow({"AWS": f"{IAM}:root"}, "kms:*")
NODES = [allow({"AWS": [SCALING]}, USE), allow({"AWS": SCALING}, "kms:CreateGrant", FOR_AWS)]
THROUGH_EC2 = {"StringEquals": {"kms:ViaService": "ec2.us-east-1.amazonaws.com", "kms:CallerAccount": "123456789012"}}
WHOLE = [ACCOUNT, *NODES, logs()]


def make_key(aws, statements, **more):
    policy = json.dumps({"Version": "2012-10-17", "Statement": statements})
    return aws.call("kms", "create_key", Policy=policy, **more)["KeyMetadata"]["Arn"]


def troubles(aws, key, *, cluster="ours", has_bucket=True, caller=CALLER):
    results = check_kms_key(aws, key, KeyUsers(cluster, has_bucket), caller=caller)
    return {one.subject: one for one in results if one.status != "ok"}


@pytest.mark.parametrize(
    ("statements", "expected"),
    [
        (WHOLE, {}),
        ([ACCOUNT], {"nodes' disks": "failed", "logs": "failed"}),
        ([ACCOUNT, NODES[0], logs()], {"nodes' disks": "failed"}),
        ([ACCOUNT, allow({"AWS": "*"}, [*USE, "kms:CreateGrant"], THROUGH_EC2), logs("/aws/eks/*")], {}),
        ([ACCOUNT, *NODES, logs("/aws/eks/another/cluster")], {"logs": "failed"}),
        (
            [
                allow({"AWS": f"{IAM}:root"}, USE),
                allow({"AWS": "123456789012"}, "kms:CreateGrant", FOR_AWS),
                *WHOLE[1:],
            ],
            {"secrets": "failed"},
        ),
        ([allow({"AWS": f"{IAM}:role/sso/platform"}, "kms:*"), *WHOLE[1:]], {"volumes": "failed", "models": "failed"}),
        (
            [ACCOUNT | {"Condition": {"StringEquals": {"aws:PrincipalOrgID": "o-1"}}}, *WHOLE[1:]],
            dict.fromkeys(("secrets", "volumes", "models"), "warning"),
        ),
        (
            [*WHOLE, deny({"StringNotLike": {"kms:ViaService": "s3.*"}})],
            {"nodes' disks": "failed", "volumes": "failed", "logs": "warning"},
        ),
    ],
)
def test_the_policy_must_let_each_user_of_the_key_in(aws, statements, expected):
    assert {subject: one.status for subject, one in troubles(aws, make_key(aws, statements)).items()} == expected


def test_the_advice_mends_a_key_with_the_default_policy(aws):
    key = make_key(aws, [ACCOUNT])
    found = troubles(aws, key)
    making_role, granting = map(shlex.split, found["nodes' disks"].commands)
    operations = granting[granting.index("--operations") + 1 : granting.index("--region")]
    statement = json.loads(found["logs"].message.partition("policy: ")[2])

    grantee = granting[granting.index("--grantee-principal") + 1]
    aws.call("kms", "create_grant", KeyId=key, GranteePrincipal=grantee, Operations=operations)
    aws.call(
        "kms", "put_key_policy", KeyId=key, PolicyName="default", Policy=json.dumps({"Statement": [ACCOUNT, statement]})
    )

    assert "create-service-linked-role" in making_role
    assert troubles(aws, key) == {}


def test_only_what_the_stack_has_is_asked_of_the_key(aws):
    assert troubles(aws, make_key(aws, NODES), cluster=None, has_bucket=False) == {}


def test_a_key_that_cannot_encrypt(aws):
    disabled, signing = make_key(aws, WHOLE), make_key(aws, WHOLE, KeySpec="ECC_NIST_P256", KeyUsage="SIGN_VERIFY")
    aws.call("kms", "disable_key", KeyId=disabled)

    for key, words in ((disabled, "enable-key"), (signing, "symmetric"), (KEY, "no such key")):
        assert words in troubles(aws, key)[key].message


def test_another_accounts_key_needs_a_grant_and_its_policy_is_not_judged(aws):
    found = troubles(aws, make_key(aws, WHOLE), caller="arn:aws:iam::210987654321:user/me")

    assert {subject: one.status for subject, one in found.items()} == {
        "nodes' disks": "failed",
        "policy": "not checked",
    }
    assert "::210987654321:role/aws-service-role/" in found["nodes' disks"].commands[-1]


def test_doctor_checks_both_within_its_own_permissions(aws, doctor, monkeypatch):
    key, workspace = make_key(aws, [ACCOUNT]), aws.call("amp", "create_workspace")["arn"]
    calls = watch_calls(monkeypatch)

    results = doctor(f"eks-gpu:kmsKey: {key}\neks-gpu:monitoring: {{managedPrometheus: '{workspace}'}}")

    assert [one["subject"] for one in having(results, "kms-key", "failed")] == ["nodes' disks", "logs"]
    assert having(results, "workspace", "ok")
    assert denied("doctor", {f"{service}:{action}" for service, action in calls if service in ("kms", "aps")}) == set()


@pytest.mark.parametrize(
    ("caller", "status"), [(CALLER, "failed"), ("arn:aws:iam::210987654321:user/me", "not checked")]
)
def test_a_workspace_that_cannot_be_found(aws, caller, status):
    assert [one.status for one in check_workspace(aws, WORKSPACE, caller=caller)] == [status]


@pytest.mark.parametrize(
    ("tagged", "wanted", "words"),
    [(KEY, KEY, None), (KEY, OTHER_KEY, "replacing the cluster"), (KEY, None, KEY), (None, KEY, "restore the tag")],
)
def test_an_edit_of_the_clusters_key(aws, tagged, wanted, words):
    tags = {"eks-gpu:kms-key": tagged} if tagged else {}
    cluster = {"name": "ours", "arn": "arn:ours", "tags": tags, "encryptionConfig": [{"provider": {"keyArn": KEY}}]}

    found = check_cluster_key(aws, Deployed(cluster, {}), wanted)
    assert [(one.status, words in one.message) for one in found] == [("failed", True)] * bool(words)


def test_a_new_key_for_disks_says_what_it_replaces(aws, plan_of):
    data = {"BlockDeviceMappings": [{"DeviceName": "/dev/xvda", "Ebs": {"KmsKeyId": KEY}}]}
    made = aws.call("ec2", "create_launch_template", LaunchTemplateName="p", LaunchTemplateData=data)["LaunchTemplate"]
    live = Deployed({}, {"p": {"launchTemplate": {"id": made["LaunchTemplateId"], "version": "1"}}})
    rolled = managed_group(plan_of("p: {instanceType: g5.xlarge}").pools["p"])
    pinned = replace(rolled, identity=replace(rolled.identity, template=rolled.template))

    assert list(check_disk_keys(aws, [rolled], live, KEY)) == []
    first, second = check_disk_keys(aws, [rolled, pinned], live, OTHER_KEY)
    assert ("its nodes" in first.message, "its node group" in second.message) == (True, True)


def test_a_shorter_retention_warns_of_the_logs_that_it_deletes(aws):
    aws.call("logs", "create_log_group", logGroupName="/aws/eks/ours/cluster")
    aws.call("logs", "put_retention_policy", logGroupName="/aws/eks/ours/cluster", retentionInDays=365)

    assert [len(list(check_retention(aws, "ours", days))) for days in (90, 365, 400)] == [1, 0, 0]
