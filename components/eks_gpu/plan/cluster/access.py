"""Who may reach the Kubernetes API, and as whom."""

from dataclasses import dataclass
from ipaddress import IPv4Network

from eks_gpu.core.findings import Report
from eks_gpu.core.names import team_group
from eks_gpu.plan.ranges import is_private, special_use
from eks_gpu.spec.cluster import ApiAccessSpec, ClusterSpec
from eks_gpu.spec.platform import Environment

_ANYWHERE = "0.0.0.0/0"
_EXAMPLE_RANGES = [IPv4Network(cidr) for cidr in ("192.0.2.0/24", "198.51.100.0/24", "203.0.113.0/24")]
_EXAMPLE_ACCOUNTS = (":111122223333:", ":123456789012:")

ADMIN_POLICY = "AmazonEKSClusterAdminPolicy"
VIEWER_POLICY = "AmazonEKSViewPolicy"


@dataclass(frozen=True)
class Principal:
    """EKS allows one access entry per principal, so all of its parts are gathered here."""

    arn: str
    policy: str | None
    groups: tuple[str, ...]


def plan_api_access(spec: ApiAccessSpec | None, report: Report, environment: Environment) -> ApiAccessSpec:
    if spec is None and environment is Environment.DEV:
        return ApiAccessSpec(public=(_ANYWHERE,))
    if spec is None or not (spec.public or spec.private):
        report.error(
            "api-access",
            f"A {environment} cluster must say who may reach its API. Write `apiAccess: {{public: [<your range>]}}`,"
            " or `private` with the range of your VPN or runners.",
        )
        return ApiAccessSpec()
    for cidr in spec.public:
        _check_public_range(cidr, report.at("public"), environment)
    if not spec.public:
        report.at("private").warn(
            "private-api",
            "There is no public endpoint, so `pulumi up` must run from one of these ranges, with a route to the VPC.",
        )
    return ApiAccessSpec(public=tuple(sorted(set(spec.public))), private=tuple(sorted(set(spec.private))))


def plan_principals(
    spec: ClusterSpec, report: Report, *, environment: Environment, deployer: str | None
) -> tuple[Principal, ...]:
    admins = list(spec.admins)
    at_admins = report.at("admins")
    if not admins and environment is Environment.DEV:
        admins = [deployer] if deployer else []
    elif not admins:
        at_admins.error(
            "admins-required",
            f"A {environment} cluster gives access to nobody unasked. List the IAM roles that deploy and run it.",
        )
    elif deployer and identity(deployer) not in map(identity, admins):
        at_admins.error(
            "deployer-not-admin",
            f"You are deploying as {deployer}, which is not an admin, so nothing could be installed in the cluster."
            " Add it to `admins`, or deploy as one of them.",
        )
    if any(account in arn for arn in spec.admins for account in _EXAMPLE_ACCOUNTS):
        at_admins.warn("example-account", "This account number is from AWS's examples. Write your own role's ARN.")

    team_roles = [role for team in spec.teams.values() for role in team.roles]
    return tuple(
        Principal(
            arn,
            policy=ADMIN_POLICY if arn in admins else VIEWER_POLICY if arn in spec.viewers else None,
            groups=tuple(sorted(team_group(name) for name, team in spec.teams.items() if arn in team.roles)),
        )
        for arn in dict.fromkeys([*admins, *spec.viewers, *team_roles])
    )


def identity(arn: str) -> tuple[str, str, str]:
    """Account, kind and name. The ARN of an assumed role has lost the role's path, so paths are left out."""
    account, resource = arn.split(":", 5)[4:]
    kind, *parts = resource.split("/")
    if kind == "assumed-role":
        return account, "role", parts[0].lower()
    return account, kind, parts[-1].lower() if parts else ""


def _check_public_range(cidr: str, report: Report, environment: Environment) -> None:
    network = IPv4Network(cidr)
    if is_private(network):
        report.error("private-range", f"{cidr} is a private range, which EKS refuses here. Move it to `private`.")
    elif any(network.subnet_of(example) for example in _EXAMPLE_RANGES):
        report.warn("example-address", f"{cidr} is an example range that nobody is in. Write your own public range.")
    elif kind := special_use(network):
        report.warn("special-range", f"{cidr} is {kind}, from which nobody reaches AWS. Write your own public range.")
    elif cidr == _ANYWHERE and environment is not Environment.DEV:
        report.warn("open-api", "The whole internet can reach the API. List the ranges that need to.")
