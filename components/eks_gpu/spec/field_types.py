"""Kinds of value that several models take."""

import ipaddress
import re
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator

from eks_gpu.core.spelling import quoted
from eks_gpu.spec.base import TakesNumbers

_LABEL_WORD = r"[A-Za-z0-9]([A-Za-z0-9._-]{0,61}[A-Za-z0-9])?"
_DNS_LABEL = r"[a-z0-9]([a-z0-9-]*[a-z0-9])?"


def shaped(pattern: str, wanted: str) -> AfterValidator:
    """Refuses text that does not match, saying what was wanted in words and not as a pattern."""

    def check(value: str) -> str:
        if not re.fullmatch(pattern, value) or any(char.isdigit() and not char.isascii() for char in value):
            raise ValueError(f"{quoted(value)} is not {wanted}.")
        return value

    return AfterValidator(check)


def _kubernetes_version(value: object) -> object:
    # YAML reads an unquoted 1.30 as 1.3. EKS has had no one-digit minor version, so the zero can be put back.
    if isinstance(value, float):
        return f"{value:.2f}" if round(value, 2) == value else str(value)
    return value.strip().removeprefix("v") if isinstance(value, str) else value


def _cidr(value: str) -> str:
    try:
        interface = ipaddress.IPv4Interface(value.strip())
    except ValueError:
        raise ValueError(f"{quoted(value)} is not an IPv4 range. Write one such as 10.0.0.0/16.") from None
    if interface.ip != interface.network.network_address:
        raise ValueError(f"{value} starts in the middle of its range. Write {interface.network} or {interface.ip}/32.")
    return str(interface.network)


KubernetesVersion = Annotated[
    str,
    TakesNumbers,
    BeforeValidator(_kubernetes_version),
    shaped(r"1\.\d\d", 'a Kubernetes minor version such as "1.36"'),
]
Cidr = Annotated[str, AfterValidator(_cidr)]
Zone = Annotated[
    str,
    shaped(
        r"[a-z]{2}(-[a-z]+)+-\d[a-z]|[a-z]{3,5}\d-az\d", "a zone name such as us-east-1a or a zone ID such as use1-az4"
    ),
]
NAME_PATTERN = r"[a-z]([a-z0-9-]{0,30}[a-z0-9])?"
Name = Annotated[
    str,
    shaped(
        NAME_PATTERN,
        "a usable name: it goes into AWS and Kubernetes names. Use at most 32 lower-case letters, digits and hyphens,"
        " starting with a letter",
    ),
]
Namespace = Annotated[
    str, shaped(rf"(?=.{{1,63}}$){_DNS_LABEL}", "a namespace: use at most 63 lower-case letters, digits and hyphens")
]
LabelKey = Annotated[
    str,
    shaped(
        rf"(?=.{{1,63}}$)({_DNS_LABEL}(\.{_DNS_LABEL})*/)?{_LABEL_WORD}",
        "a key that EKS takes: at most 63 characters, such as team or example.com/team",
    ),
]
LabelValue = Annotated[
    str, shaped(_LABEL_WORD, "a value that EKS takes: 1 to 63 letters, digits, dots, hyphens and underscores")
]
PrincipalArn = Annotated[
    str,
    shaped(
        r"arn:aws[a-z-]*:iam::\d{12}:(role|user)/[\w+=,.@/-]+",
        "the ARN of an IAM role or user, such as arn:aws:iam::111122223333:role/platform."
        " For an assumed role, write the role's own ARN",
    ),
]
PolicyArn = Annotated[
    str,
    shaped(
        r"arn:aws[a-z-]*:iam::(\d{12}|aws):policy/[\w+=,.@/-]+",
        "the ARN of an IAM policy, such as arn:aws:iam::111122223333:policy/name",
    ),
]
Region = Annotated[str, shaped(r"[a-z]{2}(-[a-z]+)+-\d", "a region such as us-east-1")]
KeyArn = Annotated[str, shaped(r"arn:aws[a-z-]*:kms:[a-z0-9-]+:\d{12}:key/[\w-]+", "the ARN of a KMS key (no alias)")]
