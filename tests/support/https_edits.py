"""The table of edits, for HTTPS. They start from tests/data/Pulumi.https.yaml, and run among the real programs."""

from tests.support.edits import Edit
from tests.support.https import ZONE

_PORTS = {"embed": ("http", "grpc"), "chat": ("http", "grpc", "kserve"), "open": ("http",)}
_SHARED = [
    "IngressClass https",
    "RolePolicy https",
    *(f"{kind} https-use1-{zone}" for kind in ("Subnet", "RouteTableAssociation") for zone in ("az1", "az6")),
]
_NAMED = [
    *(f"{kind} triton-embed" for kind in ("Certificate", "CertificateValidation", "Record")),
    "Record triton-embed-validation",
]


def _ingresses(service, balancer):
    return [f"Ingress triton-{service}.{port}.{balancer}" for port in _PORTS[service]]


_EMBED, _CHAT = _ingresses("embed", "embed-internal"), _ingresses("chat", "embed-internal")
_MOVED = _ingresses("chat", "chat-internal")

# fmt: off
HTTPS_STEPS = [
    [
        Edit(
            "https-allow", "Change `expose.allow`",
            {f"triton.{service}.expose.allow": ["10.30.0.0/16"] for service in ("embed", "chat")},
            update=[*_EMBED, *_CHAT],
        ),
    ],
    [
        Edit(
            "https-hostname", "Change `expose.hostname`, which stops the old name at once",
            {"triton.embed.expose.hostname": "vectors.example.com"}, update=_EMBED, replace=_NAMED,
        ),
        Edit(
            "https-balancer", "Change `expose.balancer` or `public`; the DNS record follows",
            {"triton.chat.expose.balancer": None}, create=_MOVED, update=["Record triton-chat"], delete=_CHAT,
        ),
    ],
    [
        Edit(
            "https-off", "Turn a service's HTTPS off",
            {f"triton.{service}.expose": None for service in _PORTS},
            update=[f"Deployment triton-{service}" for service in _PORTS],  # an old pod has no balancer to wait for
            delete=[*_EMBED, *_MOVED, *_ingresses("open", "open-public"), *_NAMED, "Record triton-chat", *_SHARED],
        ),
    ],
    [
        Edit(
            "https-on", "Turn a service's HTTPS on",
            {"triton.embed.expose": {"hostname": "embed.example.com", "hostedZoneId": ZONE}},
            create=[*_EMBED, *_NAMED, *_SHARED], update=["Deployment triton-embed"],
        ),
    ],
]
# fmt: on

HTTPS_EDITS = {edit.name: edit for step in HTTPS_STEPS for edit in step}
