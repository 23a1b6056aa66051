"""The values of Grafana's chart for its address and for single sign-on."""

import inspect
from collections.abc import Iterable, Iterator
from typing import Any
from urllib.parse import urlsplit

from eks_gpu.core.versions import PYTHON_IMAGE
from eks_gpu.plan.addons.addon import Later, Values
from eks_gpu.plan.addons.reliance import Reliance, on
from eks_gpu.spec.grafana import GrafanaSpec, OidcSpec

DISCOVERY_CONTAINER = "oidc-discovery"
SECRET_FILE = "client-secret"

_FOLDER = "/etc/oidc"
_SECRET_VARIABLE = "GF_AUTH_GENERIC_OAUTH_CLIENT_SECRET"


def values(spec: GrafanaSpec) -> Values:
    if spec.url is None:
        return {}
    address = urlsplit(spec.url)
    ini: dict[str, Any] = {
        "server": {"root_url": spec.url, "domain": address.hostname},
        "security": {"cookie_secure": address.scheme == "https"},
    }
    if spec.oidc is None:
        return {"grafana.ini": ini}
    from eks_gpu.plan.addons import oidc_discovery  # only now, since it loads ssl and urllib, which would slow `check`

    # Grafana asks the provider only at sign-in, so this is how long someone who has left keeps access.
    ini["auth"] = {"login_maximum_lifetime_duration": "12h"}
    return {
        "grafana.ini": ini | {"auth.generic_oauth": _oauth(spec.oidc, oidc_discovery.ENDPOINTS)},
        "envValueFrom": {_SECRET_VARIABLE: {"secretKeyRef": {"name": Later.SIGN_ON_SECRET, "key": SECRET_FILE}}},
        "extraInitContainers": [_discovery(spec.oidc, inspect.getsource(oidc_discovery))],
        "extraEmptyDirMounts": [{"name": "oidc", "mountPath": _FOLDER}],
    }


def _oauth(oidc: OidcSpec, endpoints: Iterable[str]) -> dict[str, Any]:
    settings: dict[str, Any] = {
        **{name: f"$__file{{{_FOLDER}/{name}}}" for name in ("enabled", *endpoints)},
        "name": "single sign-on",
        "client_id": oidc.client_id,
        "scopes": " ".join(dict.fromkeys(("openid", "email", "profile", *oidc.scopes))),
        "use_pkce": True,
    }
    if oidc.ca_certificate:
        settings["tls_client_ca"] = f"{_FOLDER}/tls_client_ca"
    if oidc.allowed_domains:
        settings["allowed_domains"] = " ".join(oidc.allowed_domains)
    if not oidc.groups:
        # A newcomer gets Grafana's default role, Viewer, and keeps one that an admin gives by hand.
        return settings | {"skip_org_role_sync": True}
    return settings | {"role_attribute_path": _role_expression(oidc), "role_attribute_strict": True}


def _role_expression(oidc: OidcSpec) -> str:
    """JMESPath. Some providers send a single group as text, in which `contains` would find any part of a name."""
    claim = f'to_array("{oidc.groups_claim}")'
    choices = [f"contains({claim}, '{group}') && '{role}'" for role, groups in oidc.groups.items() for group in groups]
    # An empty answer for the ID token makes Grafana try the user info, and refuse the person if that gives none.
    return " || ".join([*choices, "''"])


def _discovery(oidc: OidcSpec, program: str) -> dict[str, Any]:
    """Grafana cannot look up an issuer's endpoints, so this init container does at each start.

    With no answer, Grafana starts with the last known endpoints, or else without single sign-on.
    """
    return {
        "name": DISCOVERY_CONTAINER,
        "image": PYTHON_IMAGE,
        "command": ["python", "-c", program],
        "args": [oidc.issuer, oidc.ca_certificate or "", _FOLDER, "/storage/oidc.json", "/dev/termination-log"],
        "volumeMounts": [{"name": "oidc", "mountPath": _FOLDER}, {"name": "storage", "mountPath": "/storage"}],
        "resources": {"requests": {"cpu": "10m", "memory": "32Mi"}},
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]},
            "seccompProfile": {"type": "RuntimeDefault"},
        },
    }


def reliances(spec: GrafanaSpec) -> Iterator[Reliance]:
    if spec.oidc:
        yield Reliance(
            "Grafana would not get the settings of `monitoring.grafana.oidc`.",
            {"grafana.createConfigmap": on, f"grafana.envValueFrom.{_SECRET_VARIABLE}": None},
        )
