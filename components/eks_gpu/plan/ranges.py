"""The IPv4 ranges that are private, and those in which no host of a network can be."""

from ipaddress import IPv4Network

PRIVATE_RANGES = ("10.0.0.0/8", "100.64.0.0/10", "172.16.0.0/12", "192.168.0.0/16")
_SPECIAL = {
    "0.0.0.0/8": "a reserved range",
    "127.0.0.0/8": "a loopback range",
    "169.254.0.0/16": "a link-local range",
    "224.0.0.0/4": "a multicast range",
}


def is_private(network: IPv4Network) -> bool:
    return any(network.subnet_of(IPv4Network(cidr)) for cidr in PRIVATE_RANGES)


def special_use(network: IPv4Network) -> str | None:
    return next((kind for cidr, kind in _SPECIAL.items() if network.subnet_of(IPv4Network(cidr))), None)
