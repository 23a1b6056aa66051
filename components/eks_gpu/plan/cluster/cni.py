"""The VPC CNI's settings, and how many of a subnet's addresses they make a node hold."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import ceil
from typing import Any, Self

from eks_gpu.core.findings import Report
from eks_gpu.core.spelling import did_you_mean, nearest
from eks_gpu.hardware import kubelet

_WARM, _MINIMUM = "WARM_IP_TARGET", "MINIMUM_IP_TARGET"
_WARM_INTERFACES, _WARM_PREFIXES = "WARM_ENI_TARGET", "WARM_PREFIX_TARGET"
_MAX_INTERFACES, _PREFIXES, _TRUNK = "MAX_ENI", "ENABLE_PREFIX_DELEGATION", "ENABLE_POD_ENI"
_OTHER_SUBNETS = "AWS_VPC_K8S_CNI_CUSTOM_NETWORK_CFG"
_COUNTS = (_WARM, _MINIMUM, _WARM_INTERFACES, _WARM_PREFIXES, _MAX_INTERFACES)
_SWITCHES = (_PREFIXES, _TRUNK, _OTHER_SUBNETS)
# One call to EC2 covers a GPU node's daemons and its first pods. A busy p5.48xlarge then holds 21 addresses, where
# the CNI's own spare interface would make it 100.
_TARGETS = {_MINIMUM: "12", _WARM: "4"}
_TRUE = ("1", "t", "T", "true", "True", "TRUE")  # as Go reads them
_PREFIX_SIZE = 16


@dataclass(frozen=True)
class Cni:
    """The defaults are the add-on's own."""

    warm: int = 0
    minimum: int = 0
    warm_interfaces: int = 1
    warm_prefixes: int = 1
    max_interfaces: int = 0
    prefixes: bool = False
    trunk: bool = False
    other_subnets: bool = False

    @classmethod
    def of(cls, env: Mapping[str, Any]) -> Self:
        return cls(
            warm=_count(env, _WARM),
            minimum=_count(env, _MINIMUM),
            warm_interfaces=_count(env, _WARM_INTERFACES, 1),
            warm_prefixes=_count(env, _WARM_PREFIXES, 1),
            max_interfaces=_count(env, _MAX_INTERFACES),
            prefixes=env.get(_PREFIXES) in _TRUE,
            trunk=env.get(_TRUNK) in _TRUE,
            other_subnets=env.get(_OTHER_SUBNETS) in _TRUE,
        )

    @property
    def keeps_whole_blocks(self) -> bool:
        return not (self.warm or self.minimum)

    def max_pods(self, type_: kubelet.NodeType) -> int:
        return kubelet.pod_cap(type_) if self.prefixes else kubelet.max_pods(type_)

    def node_addresses(self, type_: kubelet.NodeType, pods: int, *, efa: bool = False) -> int:
        """For a node with that many pods off the host's network. An EFA interface has no address, but takes a place."""
        if self.other_subnets:
            return 1
        places = min(type_.card0_max_interfaces, self.max_interfaces or type_.card0_max_interfaces)
        interfaces = max(places - kubelet.efa_on_first_card(type_, efa=efa) - self.trunk, 1)
        per_interface = max(type_.ipv4_per_interface - 1, 1) * (_PREFIX_SIZE if self.prefixes else 1)
        if not self.keeps_whole_blocks:
            step, wanted = _PREFIX_SIZE if self.prefixes else 1, max(self.minimum, pods + self.warm)
        elif self.prefixes:
            step, wanted = _PREFIX_SIZE, pods + max(self.warm_prefixes * _PREFIX_SIZE, 1)
        else:
            step, wanted = per_interface, pods + max(self.warm_interfaces * per_interface, 1)
        held = min(ceil(min(wanted, self.max_pods(type_)) / step) * step, interfaces * per_interface)
        return held + ceil(held / per_interface) + self.trunk


def default_targets(env: Mapping[str, Any]) -> dict[str, str]:
    """None for a user who chose whole interfaces or prefixes, since the CNI ignores that choice beside a target."""
    if _count(env, _WARM) or _count(env, _MINIMUM):
        # A minimum with no spare would be a maximum.
        return {} if _WARM in env and not _count(env, _WARM) else dict(_TARGETS)
    return {} if env.keys() & {_WARM, _WARM_INTERFACES, _WARM_PREFIXES} else dict(_TARGETS)


def check_cni(env: Mapping[str, Any], report: Report) -> None:
    """`report` is at `env`, which includes our targets."""
    for name in env:
        if name not in (known := (*_COUNTS, *_SWITCHES)) and (meant := nearest(name, known, cutoff=0.92)):
            report.at(name).warn("cni-setting", "The CNI has no such setting." + did_you_mean(f"`{meant}`"))
    for name in _COUNTS:
        if isinstance(env.get(name), str) and _count(env, name, -1) < 0:
            report.at(name).warn("cni-setting", 'The CNI ignores what is not a whole number. Write one such as "4".')
    cni = Cni.of(env)
    if cni.minimum and not cni.warm:
        report.at(_WARM).warn(
            "cni-setting",
            f"With no spare addresses a node never gets more than its {cni.minimum}, and further pods cannot start."
            f' Set `{_WARM}: "{_TARGETS[_WARM]}"`.',
        )
    if cni.prefixes and cni.keeps_whole_blocks and not cni.warm_prefixes:
        report.at(_WARM_PREFIXES).warn(
            "cni-setting", f'The CNI does not support prefixes with none to spare. Set `{_WARM_PREFIXES}: "1"`.'
        )


def _count(env: Mapping[str, Any], name: str, default: int = 0) -> int:
    text = str(env.get(name))
    return int(text) if text.isascii() and text.isdigit() and len(text) < 19 else default
