"""IAM roles for AWS services, nodes and pods."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import pulumi
import pulumi_aws as aws

from eks_gpu.core.names import digest
from eks_gpu.plan.addons.addon import Statement
from eks_gpu.resources.cluster.handle import ClusterHandle, RoleSettings

_ASSUME_AND_TAG = ["sts:AssumeRole", "sts:TagSession"]
_MAX_PREFIX = 38  # IAM takes 64 characters, and the provider adds 26


@dataclass(frozen=True)
class Role:
    arn: pulumi.Output[str]
    name: pulumi.Output[str]
    # Depend on these and not on the role alone, so that permissions come first and go last.
    ready: list[pulumi.Resource]

    @property
    def annotations(self) -> dict[str, pulumi.Output[str]]:
        """For the service account of an `irsa_role`."""
        return {"eks.amazonaws.com/role-arn": self.arn}


def policy_document(statements: Iterable[Statement]) -> dict[str, Any]:
    return {"Version": "2012-10-17", "Statement": list(statements)}


def service_role(
    name: str,
    *,
    service: str,
    policy_arns: Sequence[str] = (),
    statements: Sequence[Statement] = (),
    settings: RoleSettings,
    opts: pulumi.ResourceOptions,
) -> Role:
    actions = ["sts:AssumeRole"] if service.startswith("ec2.") else _ASSUME_AND_TAG
    trust = {"Effect": "Allow", "Principal": {"Service": service}, "Action": actions}
    return _role(name, trust, policy_arns, statements, settings, opts)


def irsa_role(
    name: str,
    cluster: ClusterHandle,
    *,
    namespace: str,
    service_account: str,
    statements: Sequence[Statement] = (),
    policy_arns: Sequence[str] = (),
    opts: pulumi.ResourceOptions,
) -> Role:
    """Not Pod Identity: a pod that starts before a new association has spread gets no credentials, for good."""

    def claims(issuer: str) -> dict[str, str]:
        host = issuer.removeprefix("https://")
        return {
            f"{host}:sub": f"system:serviceaccount:{namespace}:{service_account}",
            f"{host}:aud": "sts.amazonaws.com",
        }

    test = "StringLike" if service_account == "*" else "StringEquals"
    trust = {
        "Effect": "Allow",
        "Principal": {"Federated": cluster.oidc_provider_arn},
        "Action": "sts:AssumeRoleWithWebIdentity",
        "Condition": {test: pulumi.Output.from_input(cluster.oidc_issuer).apply(claims)},
    }
    return _role(name, trust, policy_arns, statements, cluster.roles, opts)


def _role(
    name: str,
    trust: Statement,
    policy_arns: Sequence[str],
    statements: Sequence[Statement],
    settings: RoleSettings,
    opts: pulumi.ResourceOptions,
) -> Role:
    role = aws.iam.Role(
        name,
        name_prefix=f"{name[: _MAX_PREFIX - 1]}-",
        assume_role_policy=_document([trust]),
        permissions_boundary=settings.permissions_boundary,
        tags=dict(settings.tags),
        opts=opts,
    )
    ready: list[pulumi.Resource] = [role]
    for arn in dict.fromkeys(policy_arns):
        key = arn.rpartition("/")[2] if ":aws:policy/" in arn else digest(arn)
        ready.append(aws.iam.RolePolicyAttachment(f"{name}-{key}", role=role.name, policy_arn=arn, opts=opts))
    if statements:
        ready.append(aws.iam.RolePolicy(name, role=role.name, policy=_document(statements), opts=opts))
    return Role(role.arn, role.name, ready)


def _document(statements: Sequence[Statement]) -> pulumi.Input[str]:
    document = policy_document(statements)
    try:
        return json.dumps(document)
    except TypeError:
        return pulumi.Output.json_dumps(document)
