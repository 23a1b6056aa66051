"""The policies under docs/iam. tests/sandbox/test_recovery.py holds them against recorded calls."""

import json
from fnmatch import filter as matching
from importlib.resources import files

import pytest

from eks_gpu_sandbox.cloud.calls import Call
from tests.support import permissions
from tests.support.permissions import FOLDER, action_of, denied, granted, statements

POLICIES = ["deploy", "state", "doctor", "storage", "https", "karpenter"]
MANAGED_POLICY_CHARACTERS = 6144


@pytest.fixture(scope="module")
def iam_actions():
    """cfn-lint, which comes with moto, lists them in lower case."""
    services = json.loads((files("cfnlint") / "data/AdditionalSpecs/Policies.json").read_bytes())
    return [f"{service}:{action}" for service, entry in services.items() for action in entry["Actions"]]


@pytest.mark.parametrize("policy", POLICIES)
def test_every_action_exists(policy, iam_actions):
    assert [action for action in granted(policy) if not matching(iam_actions, action.lower())] == []


@pytest.mark.parametrize("policy", POLICIES)
def test_a_policy_is_small_enough_to_attach(policy):
    assert len("".join((FOLDER / f"{policy}.json").read_text().split())) <= MANAGED_POLICY_CHARACTERS


def test_doctor_may_only_read():
    assert [one for one in granted("doctor") if not one.partition(":")[2].startswith(("Describe", "List", "Get"))] == []
    assert denied("doctor", {"ec2:DescribeVpcs", "ec2:CreateVpc"}) == {"ec2:CreateVpc"}


def test_every_statement_of_deploy_is_explained():
    reasons = permissions.__doc__ or ""
    assert [one["Sid"] for one in statements("deploy") if f"`{one['Sid']}`" not in reasons] == []


@pytest.mark.parametrize(
    ("service", "request_", "action"),
    [
        ("tagging", "GetResources", "tag:GetResources"),
        ("eks", "GET /clusters/c/access-entries/arn:aws:iam::1:role/a/b", "eks:DescribeAccessEntry"),
        (
            "eks",
            "GET /clusters/c/access-entries/arn:aws:iam::1:role/a/access-policies",
            "eks:ListAssociatedAccessPolicies",
        ),
        ("eks", "GET /clusters/c/updates/1?nodegroupName", "eks:DescribeUpdate"),
        ("s3", "DELETE /bucket?encryption", "s3:PutEncryptionConfiguration"),
        ("s3", "HEAD /bucket/a/b", "s3:GetObject"),
    ],
)
def test_a_call_is_named_as_iam_names_it(service, request_, action):
    assert action_of(Call(service, request_, "")) == action


def test_an_unknown_call_is_not_passed_over():
    with pytest.raises(AssertionError, match="Which IAM action"):
        action_of(Call("s3", "PUT /bucket?notification", ""))
