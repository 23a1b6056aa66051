"""AWS calls as the identity that the stack's AWS provider would use."""

import json
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import botocore.session
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from eks_gpu.live.results import UnansweredError
from eks_gpu.stackfile.engine_config import SECRET_STAND_IN, StackConfig

Answer = dict[str, Any]

_IAM_PREFIXES = {
    "amp": "aps",
    "service-quotas": "servicequotas",
    "resourcegroupstaggingapi": "tag",
    "efs": "elasticfilesystem",
    "elbv2": "elasticloadbalancing",
}
_PATIENCE = Config(connect_timeout=4, read_timeout=15, retries={"total_max_attempts": 2, "mode": "standard"})
_ROLE_PARAMETERS = {
    "roleArn": "RoleArn",
    "sessionName": "RoleSessionName",
    "externalId": "ExternalId",
    "sourceIdentity": "SourceIdentity",
    "transitiveTagKeys": "TransitiveTagKeys",
    "policy": "Policy",
}


@dataclass(frozen=True)
class ProviderSettings:
    """The stack's `aws:` keys that decide who calls, and in which account."""

    profile: str | None = None
    roles: tuple[Answer, ...] = ()
    allowed_accounts: tuple[str, ...] = ()
    forbidden_accounts: tuple[str, ...] = ()

    @classmethod
    def of(cls, config: StackConfig) -> "ProviderSettings":
        for key in ("aws:profile", "aws:assumeRoles", "aws:allowedAccountIds", "aws:forbiddenAccountIds"):
            if SECRET_STAND_IN in config.values.get(key, ""):
                raise UnansweredError(f"{key} holds a secret, which only Pulumi can read. Write it as plain text.")
        if "aws:accessKey" in config.values:
            raise UnansweredError("Keys in the stack file are not used here. Replace aws:accessKey with aws:profile.")
        roles = _listed(config, "aws:assumeRoles")
        if not all(isinstance(role, dict) and role.get("roleArn") for role in roles):
            raise UnansweredError("Each entry of aws:assumeRoles needs a role. Write [{roleArn: arn:aws:iam::...}].")
        allowed, forbidden = (
            tuple(str(id_).zfill(12) for id_ in _listed(config, key))
            for key in ("aws:allowedAccountIds", "aws:forbiddenAccountIds")
        )
        return cls(config.values.get("aws:profile") or None, tuple(roles), allowed, forbidden)

    @property
    def role_arn(self) -> str | None:
        return self.roles[-1]["roleArn"] if self.roles else None

    def refusal(self, account: str) -> str | None:
        if self.allowed_accounts and account not in self.allowed_accounts:
            return f"Account {account} is not in aws:allowedAccountIds ({', '.join(self.allowed_accounts)})."
        return f"Account {account} is in aws:forbiddenAccountIds." if account in self.forbidden_accounts else None


def _listed(config: StackConfig, key: str) -> list[Any]:
    try:
        value = json.loads(config.values.get(key, "[]"))
    except ValueError:
        value = None
    if not isinstance(value, list):
        raise UnansweredError(f"{key} is not a list. Put its value in [ and ].")
    return value


class Aws:
    """Every failure, here and in the constructor, is an `UnansweredError`."""

    def __init__(self, region: str, settings: ProviderSettings) -> None:
        self.region, self.settings = region, settings
        self._clients: dict[tuple[str, str], Any] = {}
        self._keys: dict[str, str] = {}
        with _plainly("Reading the AWS settings"):
            self._session = botocore.session.Session(profile=settings.profile)
            # As the default, it also binds the calls that a profile makes for its credentials.
            self._session.set_default_client_config(_PATIENCE)
        for role in settings.roles:
            self._assume(role)

    def client(self, service: str, region: str | None = None) -> Any:
        key = (service, region or self.region)
        if key not in self._clients:
            self._clients[key] = self._session.create_client(service, region_name=key[1], **self._keys)
        return self._clients[key]

    def call(self, service: str, operation: str, *, region: str | None = None, **parameters: Any) -> Answer:
        with _plainly(_action(service, operation)):
            return dict(getattr(self.client(service, region), operation)(**parameters))

    def items(self, service: str, operation: str, key: str, **parameters: Any) -> list[Any]:
        """What every page of the answer holds under `key`."""
        with _plainly(_action(service, operation)):
            client = self.client(service)
            if client.can_paginate(operation):
                pages = client.get_paginator(operation).paginate(**parameters)
            else:
                pages = [getattr(client, operation)(**parameters)]
            return [item for page in pages for item in page.get(key, [])]

    def command(self, *words: object) -> str:
        """An AWS CLI command for the user to run."""
        profile = ["--profile", self.settings.profile] if self.settings.profile else []
        line = shlex.join(["aws", *map(str, words), "--region", self.region, *profile])
        # The CLI has no option for a role, and without it the command could act on another account.
        return f"{line}  # as {self.settings.role_arn}" if self.settings.roles else line

    def _assume(self, role: Answer) -> None:
        parameters = {name: role[key] for key, name in _ROLE_PARAMETERS.items() if role.get(key)}
        if isinstance(role.get("tags"), dict):
            parameters["Tags"] = [{"Key": key, "Value": str(value)} for key, value in role["tags"].items()]
        keys = self.call("sts", "assume_role", **{"RoleSessionName": "eks-gpu", **parameters})["Credentials"]
        self._clients.clear()
        self._keys = {
            "aws_access_key_id": keys["AccessKeyId"],
            "aws_secret_access_key": keys["SecretAccessKey"],
            "aws_session_token": keys["SessionToken"],
        }


def unless_absent(codes: str | tuple[str, ...], aws: Aws, service: str, operation: str, **parameters: Any) -> Answer:
    """Empty if the call fails with one of `codes`, which are how this service says that there is no such thing."""
    try:
        return aws.call(service, operation, **parameters)
    except UnansweredError as error:
        if error.code in ((codes,) if isinstance(codes, str) else codes):
            return {}
        raise


def tags_of(resource: Answer) -> dict[str, str]:
    """EKS gives tags as a map, and the other services as a list."""
    tags = resource.get("Tags") or resource.get("tags") or {}
    return dict(tags) if isinstance(tags, dict) else {tag["Key"]: tag.get("Value", "") for tag in tags}


def _action(service: str, operation: str) -> str:
    """As IAM spells it."""
    name = operation.title().replace("_", "").replace("Aws", "AWS").replace("OpenId", "OpenID")
    return f"{_IAM_PREFIXES.get(service, service)}:{name}"


@contextmanager
def _plainly(action: str) -> Iterator[None]:
    try:
        yield
    except ClientError as error:
        code, text = (error.response.get("Error", {}).get(key) or "" for key in ("Code", "Message"))
        # EC2 ends a denial with a page of encoded text.
        text = text.partition(" Encoded authorization")[0].strip().rstrip(".")
        raise UnansweredError(f"{action} answered {code}{': ' if text else ''}{text}.", code) from error
    # A malformed endpoint is a ValueError, a missing credential_process an OSError, a stale SSO token a RuntimeError.
    except (BotoCoreError, ValueError, OSError, RuntimeError) as error:
        raise UnansweredError(f"{action} failed: {str(error).rstrip('.')}.") from error
