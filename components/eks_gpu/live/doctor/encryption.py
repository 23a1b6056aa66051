"""Whether the stack's KMS key works, and lets in all who need it. Otherwise AWS shows only nodes that never start."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from eks_gpu.live.doctor.key_policy import Request, Verdict, allows
from eks_gpu.live.results import Check, Result, UnansweredError
from eks_gpu.live.session import Answer, Aws, unless_absent
from eks_gpu.plan.account import partition_of
from eks_gpu.plan.encryption import account_of, cluster_log_group, via

_SCALING_SERVICE = "autoscaling.amazonaws.com"
_SCALING_ROLE = "AWSServiceRoleForAutoScaling"
_FOR_DISKS = (
    "CreateGrant",
    "Decrypt",
    "DescribeKey",
    "GenerateDataKeyWithoutPlaintext",
    "ReEncryptFrom",
    "ReEncryptTo",
)
_FOR_LOGS = ("Decrypt", "DescribeKey", "Encrypt", "GenerateDataKey")
_FOR_MODELS = ("Decrypt", "GenerateDataKey")
_REMEDIES = {
    "Disabled": "Enable it with `aws kms enable-key`.",
    "PendingDeletion": "Run `aws kms cancel-key-deletion`, and then `aws kms enable-key`.",
    "PendingImport": "Import its key material.",
}


@dataclass(frozen=True)
class KeyUsers:
    """The parts of a stack that need its key."""

    cluster: str | None  # the name of the one that the stack makes, if it does
    has_bucket: bool
    has_groups: bool = True
    has_karpenter: bool = False


def check_kms_key(aws: Aws, key: str | None, users: KeyUsers, *, caller: str) -> Iterator[Result]:
    if key:
        check = Check("kms-key", key)
        yield from check.attempt(_key(aws, check, key, users, caller))


def _key(aws: Aws, check: Check, key: str, users: KeyUsers, caller: str) -> Iterator[Result]:
    if not (found := unless_absent("NotFoundException", aws, "kms", "describe_key", KeyId=key)):
        yield check.failed("There is no such key. Correct `kmsKey`.")
        return
    yield _state(check, found["KeyMetadata"])
    account, nodes = account_of(caller), Check("kms-key", "nodes' disks")
    if account_of(key) != account:
        yield from nodes.attempt(_disks(aws, nodes, key, account, None)) if users.has_groups else ()
        yield Check("kms-key", "policy").skipped(
            f"KMS shows a key's policy only in its own account. Have {account_of(key)} compare it with"
            " docs/guides/company.md."
        )
        return
    policy = json.loads(aws.call("kms", "get_key_policy", KeyId=key, PolicyName="default")["Policy"])
    yield from nodes.attempt(_disks(aws, nodes, key, account, policy)) if users.has_groups else ()
    if users.has_karpenter:  # it starts instances with its own role, and not through Auto Scaling
        yield _for_roles("Karpenter nodes", aws.region, policy, account, via("ec2", key), _FOR_DISKS)
    if users.cluster:
        yield _logs(aws.region, policy, account, users.cluster)
        yield _secrets(aws.region, policy, caller)
        yield _for_roles("volumes", aws.region, policy, account, via("ec2", key), _FOR_DISKS)
    if users.has_bucket:
        yield _for_roles("models", aws.region, policy, account, via("s3", key), _FOR_MODELS)


def _state(check: Check, key: Answer) -> Result:
    if key.get("KeyManager") == "AWS":
        return check.failed("AWS manages this key for a single service. Name a key that your company made.")
    if key["KeySpec"] != "SYMMETRIC_DEFAULT":
        return check.failed(f"It is a key of the kind {key['KeySpec']}. Name a symmetric encryption key.")
    if (state := key["KeyState"]) != "Enabled":
        return check.failed(f"It is {state}, so nothing can be encrypted or read. {_REMEDIES.get(state, '')}".strip())
    if expiry := key.get("ValidTo"):
        return check.warning(f"Its key material expires on {expiry:%Y-%m-%d}. Import it again before then.")
    return check.ok("It is symmetric and enabled.")


def _disks(aws: Aws, check: Check, key: str, account: str, policy: Answer | None) -> Iterator[Result]:
    """Auto Scaling's role has no IAM policy for the key, so it does not help that the key trusts the account."""
    role = f"arn:{partition_of(aws.region)}:iam::{account}:role/aws-service-role/{_SCALING_SERVICE}/{_SCALING_ROLE}"
    context = _context(aws.region, account, via("ec2", key)) | {"aws:principalarn": role}
    request = Request(frozenset({role}), context, _names_of(aws.region, account))
    statements = (policy or {}).get("Statement", [])
    statements = statements if isinstance(statements, list) else [statements]
    verdicts = _verdicts({"Statement": statements}, request, _FOR_DISKS)
    if min(verdicts.values()) is not Verdict.YES:
        grants = [
            {"Effect": "Allow", "Principal": {"AWS": role}, "Action": [f"kms:{one}" for one in grant["Operations"]]}
            | ({"Condition": {"Constraints": grant["Constraints"]}} if grant.get("Constraints") else {})
            for grant in aws.items("kms", "list_grants", "Grants", KeyId=key)
            if grant.get("GranteePrincipal") == role
        ]
        verdicts = _verdicts({"Statement": statements + grants}, request, _FOR_DISKS)
    operations = ("Encrypt", "GenerateDataKey", *_FOR_DISKS)
    commands = [
        aws.command("kms", "create-grant", "--key-id", key, "--grantee-principal", role, "--operations", *operations)
    ]
    if min(verdicts.values()) is Verdict.NO and not _has_scaling_role(aws):
        commands.insert(0, aws.command("iam", "create-service-linked-role", "--aws-service-name", _SCALING_SERVICE))
    fix = (
        "Every node would be ended as it starts. Name the role in the policy, with no Deny for it, or grant it the key:"
    )
    yield _result(check, _SCALING_ROLE, verdicts, fix, *commands)


def _has_scaling_role(aws: Aws) -> bool:
    try:
        aws.call("iam", "get_role", RoleName=_SCALING_ROLE)
    except UnansweredError as error:
        return error.code != "NoSuchEntity"
    return True


def _logs(region: str, policy: Answer, account: str, cluster: str) -> Result:
    service = f"logs.{region}.amazonaws.com"
    group = f"arn:{partition_of(region)}:logs:{region}:{account}:log-group:{cluster_log_group(cluster)}"
    context = {
        "kms:encryptioncontext:aws:logs:arn": group,
        "aws:sourceaccount": account,
        "aws:principalisawsservice": "true",
    }
    request = Request(frozenset({service, f"{service}.cn"}), context)
    statement = {
        "Effect": "Allow",
        "Principal": {"Service": service},
        "Action": ["kms:Encrypt", "kms:Decrypt", "kms:ReEncrypt*", "kms:GenerateDataKey*", "kms:DescribeKey"],
        "Resource": "*",
        "Condition": {"ArnEquals": {"kms:EncryptionContext:aws:logs:arn": group}},
    }
    fix = f"The cluster's log group could not be made or written. Add this to the key's policy: {json.dumps(statement)}"
    return _result(Check("kms-key", "logs"), service, _verdicts(policy, request, _FOR_LOGS), fix)


def _secrets(region: str, policy: Answer, caller: str) -> Result:
    """EKS makes its grant with the rights of whoever creates the cluster."""
    account, names = account_of(caller), {caller}
    if ":assumed-role/" in caller:  # the session does not show its role's path
        words = json.dumps(policy).split('"')
        names |= {one for one in words if f"::{account}:role/" in one and one.endswith(f"/{caller.split('/')[1]}")}
    context = {"kms:calleraccount": account, "aws:principalaccount": account, "kms:grantisforawsresource": None}
    request = Request(_names_of(region, account) | names, context)
    fix = (
        "EKS could not create the cluster. Allow that to the account or to whoever deploys, without the condition"
        " kms:GrantIsForAWSResource, which EKS does not meet."
    )
    return _result(Check("kms-key", "secrets"), "you", _verdicts(policy, request, ("CreateGrant", "DescribeKey")), fix)


def _for_roles(what: str, region: str, policy: Answer, account: str, service: str, actions: Sequence[str]) -> Result:
    """Our roles' names end in random letters, so the policy must leave them to IAM."""
    request = Request(_names_of(region, account), _context(region, account, service))
    fix = (
        f"Pods could not get their {what}. Allow that to the principal arn:{partition_of(region)}:iam::{account}:root,"
        f" if you like on the condition that kms:ViaService is {service}."
    )
    return _result(Check("kms-key", what), "the stack's roles", _verdicts(policy, request, actions), fix)


def _names_of(region: str, account: str) -> frozenset[str]:
    return frozenset({account, f"arn:{partition_of(region)}:iam::{account}:root"})


def _context(region: str, account: str, service: str) -> dict[str, str | None]:
    return {
        "kms:viaservice": service,
        "kms:calleraccount": account,
        "aws:principalaccount": account,
        "aws:requestedregion": region,
        "aws:viaawsservice": "true",
    }


def _verdicts(policy: Answer, request: Request, actions: Sequence[str]) -> dict[str, Verdict]:
    granting = replace(request, context={"kms:grantisforawsresource": "true", **request.context})
    using = replace(request, context={**request.context, "kms:grantisforawsresource": None})
    return {one: allows(policy, granting if one == "CreateGrant" else using, f"kms:{one}") for one in actions}


def _result(check: Check, who: str, verdicts: Mapping[str, Verdict], fix: str, *commands: str) -> Result:
    worst = min(verdicts.values())
    actions = ", ".join(f"kms:{action}" for action, verdict in verdicts.items() if verdict is worst)
    if worst is Verdict.NO:
        return check.failed(f"The key does not allow {who} {actions}. {fix}", *commands)
    if worst is Verdict.PERHAPS:
        return check.warning(
            f"Whether the key allows {who} {actions} rests on a condition that only the real request can meet. Read"
            " the key's policy."
        )
    return check.ok(f"The key lets {who} in.")
