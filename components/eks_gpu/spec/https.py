"""A Triton service's `expose` key, as a map: HTTPS through an application load balancer."""

import re
from typing import Annotated, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, model_validator

from eks_gpu.core.spelling import quoted
from eks_gpu.spec.base import Choice, Spec
from eks_gpu.spec.field_types import Cidr, Name, shaped

_HOSTNAME = re.compile(r"([a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?\.)+[a-z]{2,63}")
_LONGEST_HOSTNAME = 128  # in a listener's rule
_MOST_CLAIMS = 10
_ALWAYS_CHECKED = ("exp", "iss", "nbf", "iat")


def _hostname(value: str) -> str:
    name = value.strip().removesuffix(".").lower()
    if not (value.isascii() and _HOSTNAME.fullmatch(name)):
        raise ValueError(
            f"{quoted(value)} is not a host name. Write one such as chat.example.com, with no scheme, port, path or *."
        )
    if len(name) > _LONGEST_HOSTNAME:
        raise ValueError(f"A load balancer matches names of up to {_LONGEST_HOSTNAME} characters. Use a shorter one.")
    return name


def _fetchable(url: str) -> str:
    if url.endswith("/.well-known/openid-configuration"):
        raise ValueError("This is the issuer's description, not its keys. Open it, and copy its `jwks_uri`.")
    if re.fullmatch(
        r"localhost|.*\.(svc|local)|(10|127|192\.168|172\.(1[6-9]|2\d|3[01]))(\.\d+)+", urlsplit(url).hostname or ""
    ):
        raise ValueError(
            "A load balancer cannot fetch keys from a private host. Give a public address, or use `apiKey`."
        )
    return url


HostedZoneId = Annotated[
    str,
    AfterValidator(lambda value: value.removeprefix("/hostedzone/")),  # as the AWS CLI prints it
    shaped(r"[A-Z0-9]{6,32}", "the ID of a hosted zone, such as Z0123456789ABCDEFGHIJ"),
]
CertificateArn = Annotated[
    str,
    shaped(
        r"arn:aws[a-z-]*:acm:[a-z0-9-]+:\d{12}:certificate/[A-Za-z0-9-]+",
        "the ARN of a certificate in ACM, such as arn:aws:acm:us-east-1:111122223333:certificate/<ID>",
    ),
]
KeySetUrl = Annotated[
    str,
    shaped(
        r"(?=[!-~]{1,256}$)https://[A-Za-z0-9.-]+(:\d+)?/.+",
        "an https:// address with a path, of up to 256 characters. Copy `jwks_uri` from the issuer's"
        " /.well-known/openid-configuration",
    ),
    AfterValidator(_fetchable),
]
ClaimText = Annotated[str, shaped(r"[^\x00-\x1f\x7f]{1,256}", "one line of up to 256 characters")]


class ClaimFormat(Choice):
    SINGLE_STRING = "single-string"
    STRING_ARRAY = "string-array"
    SPACE_SEPARATED_VALUES = "space-separated-values"


class ClaimSpec(Spec):
    """A claim that a token must hold."""

    name: ClaimText = Field(description="The claim's name, such as scope or client_id.")
    values: tuple[ClaimText, ...] = Field(min_length=1, max_length=10, description="The values to look for.")
    format: ClaimFormat = Field(default=ClaimFormat.SINGLE_STRING, description="How the issuer writes the claim.")

    @model_validator(mode="after")
    def _can_be_checked(self) -> Self:
        if self.name in _ALWAYS_CHECKED:
            raise ValueError(f"The load balancer checks {self.name} by itself, and refuses it here. Remove this claim.")
        if self.format is ClaimFormat.SPACE_SEPARATED_VALUES and any(" " in value for value in self.values):
            raise ValueError("A space parts this claim's values. List each one by itself, as `values: [a, b]`.")
        return self


class JwtSpec(Spec):
    """The load balancer passes on only requests with a valid token, signed with RS256."""

    issuer: ClaimText = Field(description="The tokens' `iss` claim, letter for letter.")
    jwks_url: KeySetUrl = Field(description="The issuer's public keys, which must be reachable from the internet.")
    audience: ClaimText | None = Field(
        default=None, description="The tokens' `aud` claim, where that is one string. Put a list in `claims`."
    )
    claims: tuple[ClaimSpec, ...] = Field(default=(), description="Further claims that a token must hold.")

    @model_validator(mode="after")
    def _claims_fit(self) -> Self:
        names = [claim.name for claim in self.required_claims]
        if twice := next((name for name in names if names.count(name) > 1), None):
            raise ValueError(f"The claim {quoted(twice)} is given twice. Keep one; `audience` is the claim aud.")
        if len(names) > _MOST_CLAIMS:
            raise ValueError(f"A load balancer checks up to {_MOST_CLAIMS} claims, with `audience`. Remove some.")
        return self

    @property
    def required_claims(self) -> tuple[ClaimSpec, ...]:
        return (ClaimSpec(name="aud", values=(self.audience,)), *self.claims) if self.audience else self.claims


class HttpsSpec(Spec):
    """HTTPS on port 443 of an application load balancer."""

    hostname: Annotated[str, AfterValidator(_hostname)] = Field(description="The name that clients call.")
    hosted_zone_id: HostedZoneId | None = Field(
        default=None, description="The Route 53 zone that gets the DNS record, and validates a new certificate."
    )
    certificate: CertificateArn | None = Field(
        default=None, description="Your own certificate in ACM. Default: a new one, which needs a public zone."
    )
    allow: tuple[Cidr, ...] = Field(
        default=(),
        max_length=60,  # the rules of a security group
        description="Ranges that may connect. Default: the private ranges; with `public`, everyone.",
    )
    public: bool = Field(default=False, description="Faces the internet. It needs `jwt` or the service's `apiKey`.")
    jwt: JwtSpec | None = Field(default=None, description="Has the load balancer check each request's RS256 token.")
    balancer: Name | None = Field(
        default=None, description="Services that give one name share a load balancer. Default: the service's name."
    )
    grpc: bool = Field(default=True, description="Whether gRPC is published too, where the pods serve it.")
    idle_timeout_seconds: int = Field(
        default=600, ge=1, le=4000, description="How long a connection may be silent, as before a reply's first byte."
    )
