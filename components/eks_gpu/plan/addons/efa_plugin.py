"""The device plugin that offers EFA interfaces to pods."""

from collections.abc import Iterator, Mapping
from typing import Any

from eks_gpu.core.names import FABRIC_LABEL
from eks_gpu.core.versions import EFA_PLUGIN
from eks_gpu.plan.addons.addon import Addon, Daemon, Needs, Values, daemon_tolerations
from eks_gpu.plan.addons.chart_images import REPOSITORY_ALONE, ChartImage
from eks_gpu.plan.addons.reliance import Reliance, listed, selects
from eks_gpu.spec.pool import Fabric

_IMAGE = ChartImage(
    "image",
    REPOSITORY_ALONE,
    "602401143452.dkr.ecr.us-west-2.amazonaws.com/eks/aws-efa-k8s-device-plugin",
    "",
    "v0.5.20",
)


def _values(needs: Needs) -> Values:
    types = {type_ for pool in needs.pools if pool.efa_per_node for type_ in pool.identity.types}
    return {
        # The chart's own list trails new instance types, and matches nodes that have no EFA interface attached.
        "supportedInstanceLabels": {"values": sorted(types)},
        "nodeSelector": {FABRIC_LABEL: Fabric.EFA.value},
        "tolerations": daemon_tolerations(),
    }


def _reliances(needs: Needs, values: Mapping[str, Any]) -> Iterator[Reliance]:
    yield Reliance(
        "The plugin would not run on every node of the pools with `fabric: efa`, which would then offer no interface.",
        {
            "nodeSelector": selects([pool.labels for pool in needs.pools if pool.efa_per_node]),
            "supportedInstanceLabels.keys": lambda keys: any("/instance-type" in str(key) for key in listed(keys)),
        },
    )


def _app(values: Mapping[str, Any]) -> str:
    """The chart's full name, which its pods have as a label."""
    full, short = (values.get(key) for key in ("fullnameOverride", "nameOverride"))
    if not (isinstance(full, str) and full):
        full = (
            f"{EFA_PLUGIN.name}-{short}" if isinstance(short, str) and short not in EFA_PLUGIN.name else EFA_PLUGIN.name
        )
    return full[:63].removesuffix("-")


ADDON = Addon(
    EFA_PLUGIN,
    "efa",
    _values,
    is_wanted=lambda needs: needs.has_efa,
    wanted_by="a pool with `fabric: efa`",
    reliances=_reliances,
    images=lambda needs: [_IMAGE],
    daemons=(
        Daemon(
            lambda pool, overrides: _app(overrides) if pool.efa_per_node else None, host_network=True, efa_only=True
        ),
    ),
)
