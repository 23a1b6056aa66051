"""AWS's list prices in USD: Linux, on demand. Kept by hand, since EC2's API does not give them.

Instance prices come from Karpenter's copy of AWS's price list; those of CPU families from its edition of 2026-01-19.
"""

import re
from datetime import date

DATE = date(2026, 7, 20)
REGION = "us-east-1"
HOURS_PER_MONTH = 730

CONTROL_PLANE_HOURLY = 0.10
EXTENDED_SUPPORT_HOURLY = 0.50  # on top of the control plane
NAT_GATEWAY_HOURLY = 0.045
PUBLIC_ADDRESS_HOURLY = 0.005
ENDPOINT_HOURLY = 0.01  # for an interface endpoint, in each of its zones
LOAD_BALANCER_HOURLY = 0.0225
GP3_GIB_MONTHLY = 0.08
GP3_THROUGHPUT_MONTHLY = 0.04  # for each MiB/s above those included
KMS_KEY_MONTHLY = 1.0

_GPU_TYPES: dict[str, dict[str, float]] = {
    "g4dn": {
        "xlarge": 0.526, "2xlarge": 0.752, "4xlarge": 1.204, "8xlarge": 2.176,
        "12xlarge": 3.912, "16xlarge": 4.352, "metal": 7.824,
    },
    "g5": {
        "xlarge": 1.006, "2xlarge": 1.212, "4xlarge": 1.624, "8xlarge": 2.448,
        "12xlarge": 5.672, "16xlarge": 4.096, "24xlarge": 8.144, "48xlarge": 16.288,
    },
    "g5g": {"xlarge": 0.42, "2xlarge": 0.556, "4xlarge": 0.828, "8xlarge": 1.372, "16xlarge": 2.744, "metal": 2.744},
    "g6": {
        "xlarge": 0.8048, "2xlarge": 0.9776, "4xlarge": 1.3232, "8xlarge": 2.0144,
        "12xlarge": 4.6016, "16xlarge": 3.3968, "24xlarge": 6.6752, "48xlarge": 13.3504,
    },
    "g6e": {
        "xlarge": 1.861, "2xlarge": 2.24208, "4xlarge": 3.00424, "8xlarge": 4.52856,
        "12xlarge": 10.49264, "16xlarge": 7.57719, "24xlarge": 15.06559, "48xlarge": 30.13118,
    },
    "g6f": {"large": 0.202, "xlarge": 0.2375, "2xlarge": 0.475, "4xlarge": 0.95},
    "g7": {
        "2xlarge": 2.52, "4xlarge": 3.04208, "8xlarge": 4.08624, "12xlarge": 7.12832,
        "24xlarge": 14.25664, "48xlarge": 28.51328,
    },
    "g7e": {
        "2xlarge": 3.36312, "4xlarge": 3.99816, "8xlarge": 5.26824, "12xlarge": 8.28608,
        "24xlarge": 16.57216, "48xlarge": 33.14432,
    },
    "gr6": {"4xlarge": 1.5392, "8xlarge": 2.4464},
    "gr6f": {"4xlarge": 1.066},
    "p3dn": {"24xlarge": 31.212},
    "p4d": {"24xlarge": 21.957642},
    "p4de": {"24xlarge": 27.44705},
    "p5": {"4xlarge": 6.88, "48xlarge": 55.04},
    "p5en": {"48xlarge": 63.296},
    "p6-b200": {"48xlarge": 113.9328},
    "p6-b300": {"48xlarge": 142.416},
}  # fmt: skip

# Families for system nodes, by the price of their `large`. Other sizes cost in proportion.
_LARGE = {
    "c5": 0.085, "c5a": 0.077, "c6a": 0.0765, "c6g": 0.068, "c6i": 0.085,
    "c7a": 0.10264, "c7g": 0.0725, "c7i": 0.08925, "c7i-flex": 0.08479, "c8g": 0.07976, "c8i": 0.09371,
    "m5": 0.096, "m5a": 0.086, "m6a": 0.0864, "m6g": 0.077, "m6i": 0.096,
    "m7a": 0.11592, "m7g": 0.0816, "m7i": 0.1008, "m7i-flex": 0.09576, "m8a": 0.12172, "m8g": 0.08976, "m8i": 0.10584,
    "r5": 0.126, "r5a": 0.113, "r6a": 0.1134, "r6g": 0.1008, "r6i": 0.126,
    "r7a": 0.15215, "r7g": 0.1071, "r7i": 0.1323, "r8g": 0.11782, "r8i": 0.13892,
    "t3": 0.0832, "t3a": 0.0752, "t4g": 0.0672,
}  # fmt: skip
_WITH_MEDIUM = r"t.*|.*g|.[78]a"
_TIMES_LARGE = {"medium": 0.5, "large": 1, "xlarge": 2} | {f"{n}xlarge": 2 * n for n in (2, 4, 8, 12, 16, 24)}


def hourly_usd(instance_type: str) -> float | None:
    """None for a type whose price is not known."""
    family, _, size = instance_type.partition(".")
    if family in _LARGE and size in _TIMES_LARGE and (size != "medium" or re.fullmatch(_WITH_MEDIUM, family)):
        return round(_LARGE[family] * _TIMES_LARGE[size], 6)
    return _GPU_TYPES.get(family, {}).get(size)


def dearest_of_size(instance_type: str) -> float | None:
    """A stand-in for a CPU type with no price: that of the dearest listed family, at the same size."""
    times = _TIMES_LARGE.get(instance_type.partition(".")[2])
    return None if times is None else round(max(_LARGE.values()) * times, 6)
