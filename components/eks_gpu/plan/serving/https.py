"""What a service publishes over HTTPS, and the settings that are refused."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from ipaddress import IPv4Network

from eks_gpu.core.findings import Report
from eks_gpu.plan.ranges import PRIVATE_RANGES, is_private
from eks_gpu.spec.https import HttpsSpec
from eks_gpu.spec.platform import PlatformSpec
from eks_gpu.spec.triton import TritonSpec

_EVERYONE = ("0.0.0.0/0",)
_LONGEST_CERTIFIED_NAME = 64  # a certificate's common name
_MOST_SHARERS = 25  # a listener's certificates; each service also takes up to 4 of its 100 rules


@dataclass(frozen=True)
class Route:
    """One of the pod's ports, and the paths that lead to it. /metrics is among none of them."""

    port: str
    prefixes: tuple[str, ...]
    health_path: str
    is_grpc: bool = False


_ROUTES = (
    Route("http", ("/v2",), "/v2/health/ready"),
    Route("grpc", ("/inference.GRPCInferenceService", "/grpc.health.v1.Health"), "/grpc.health.v1.Health/Check", True),
    Route("openai", ("/v1",), "/health/ready"),
)


@dataclass(frozen=True)
class Https:
    service: str
    spec: HttpsSpec
    routes: tuple[Route, ...]

    @property
    def balancer(self) -> str:
        return balancer_name(self.service, self.spec)

    @property
    def allowed_ranges(self) -> tuple[str, ...]:
        return _allowed_ranges(self.spec)

    @property
    def endpoint(self) -> str:
        return f"https://{self.spec.hostname}"

    def ingress_name(self, route: Route) -> str:
        """Another balancer gets another Ingress: a changed one would still report the old balancer's address."""
        return f"{self.service}.{self.role_of(route)}.{self.balancer}"

    def role_of(self, route: Route) -> str:
        """The service's own `api` always has the Ingress `http`, so a change of API updates that in place.

        While an Ingress names a port that is gone, the controller changes nothing on its balancer. A new Ingress would
        then wait for ever, since Pulumi deletes the old one last.
        """
        if any(other.port == "openai" for other in self.routes):
            return {"openai": "http", "http": "kserve"}.get(route.port, route.port)
        return route.port


def plan_https(name: str, spec: TritonSpec, ports: Collection[str]) -> Https | None:
    if (https := spec.https) is None:
        return None
    routes = tuple(route for route in _ROUTES if route.port in ports and (https.grpc or not route.is_grpc))
    return Https(name, https, routes)


def balancer_name(service: str, https: HttpsSpec) -> str:
    """AWS cannot turn an internal balancer into a public one, so the two have different names."""
    return f"{https.balancer or service}-{'public' if https.public else 'internal'}"


def trusts_own_controller(spec: PlatformSpec) -> bool:
    """Whether the check of tokens rests on a controller whose version the user chooses."""
    return not spec.install.load_balancer_controller and any(
        service.https and service.https.jwt for service in spec.triton.values()
    )


def check_https(name: str, services: Mapping[str, TritonSpec], report: Report) -> None:
    """`report` is at the service's `expose`."""
    if (https := services[name].https) is None:
        return
    _check_certificate(https, report)
    _check_authentication(https, report, has_key=services[name].api_key is not None)
    if https.public and all(is_private(IPv4Network(cidr)) for cidr in _allowed_ranges(https)):
        report.at("allow").warn(
            "https-unreachable",
            "A public load balancer sees its clients' public addresses, and these ranges are all private, so nobody"
            " could connect. List the public ones, or remove `public`.",
        )
    earlier = {other: spec.https for other, spec in sorted(services.items()) if other < name and spec.https}
    _check_neighbours(name, https, earlier, report)


def _allowed_ranges(https: HttpsSpec) -> tuple[str, ...]:
    return tuple(sorted(set(https.allow))) or (_EVERYONE if https.public else PRIVATE_RANGES)


def _check_certificate(https: HttpsSpec, report: Report) -> None:
    if https.certificate:
        return
    if not https.hosted_zone_id:
        report.at("hostedZoneId").error(
            "https-certificate",
            f"HTTPS needs a certificate. Add `hostedZoneId`, the public Route 53 zone of {https.hostname}, to have one"
            " made; or add `certificate`, the ARN of your own.",
        )
    elif len(https.hostname) > _LONGEST_CERTIFIED_NAME:
        report.at("hostname").error(
            "https-certificate",
            f"ACM certifies names of up to {_LONGEST_CERTIFIED_NAME} characters. Use a shorter one, or add a wildcard"
            " `certificate` of your own.",
        )
    elif https.hostname.endswith((".internal", ".local", ".lan", ".corp", ".home", ".localhost", ".arpa")):
        report.at("hostname").error(
            "https-certificate",
            "ACM certifies only names in the public DNS, so `pulumi up` would wait in vain. Use a public domain, or add"
            " a `certificate` from your private authority.",
        )


def _check_authentication(https: HttpsSpec, report: Report, *, has_key: bool) -> None:
    if https.public and not (https.jwt or has_key):
        report.at("public").error(
            "public-without-authentication",
            "Anyone who reached this address could use the GPUs. Add `apiKey` to the service or `jwt` here, or remove"
            " `public`.",
        )
    if https.jwt and has_key:
        report.at("jwt").error(
            "jwt-and-key",
            "The token and the service's `apiKey` both travel in the Authorization header, so no request could pass"
            " both checks. Keep one. Only the key also guards against calls from inside the cluster.",
        )
    elif https.jwt and not https.jwt.required_claims:
        (report.at("jwt").error if https.public else report.at("jwt").warn)(
            "jwt-audience",
            "Every token of this issuer would pass, whichever application it was made for. Add `audience`, or `claims`"
            " that only your clients' tokens hold.",
        )


def _check_neighbours(name: str, https: HttpsSpec, earlier: Mapping[str, HttpsSpec], report: Report) -> None:
    if twin := next((other for other, theirs in earlier.items() if theirs.hostname == https.hostname), None):
        report.at("hostname").error(
            "hostname-taken", f"{twin} has this name too. Give each service its own, even on a shared load balancer."
        )
    balancer = https.balancer or name
    sharers = [other for other, theirs in earlier.items() if (theirs.balancer or other) == balancer]
    if len(sharers) == _MOST_SHARERS:
        report.at("balancer").error(
            "balancer-full", f"A load balancer takes {_MOST_SHARERS} services. Give the rest another `balancer`."
        )
    for other in sharers[:1]:
        ours, theirs = _shared_settings(https), _shared_settings(earlier[other])
        if key := next((key for key in ours if ours[key] != theirs[key]), None):
            report.at(key).error(
                "balancer-conflict",
                f"This service shares the load balancer {balancer} with {other}, and `{key}` holds for a whole"
                " balancer. Write the same in both, or give this one another `balancer`.",
            )


def _shared_settings(https: HttpsSpec) -> dict[str, object]:
    return {"public": https.public, "allow": _allowed_ranges(https), "idleTimeoutSeconds": https.idle_timeout_seconds}
