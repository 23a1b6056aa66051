"""LeaderWorkerSet, which keeps the pods of a service with `nodes` in groups.

Its webhooks see only pods with its own label, so no other pod waits for it. Helm installs its CRDs once and never
upgrades them: `verify` tells when the cluster's are too old.
"""

from collections.abc import Iterator, Mapping
from typing import Any

from eks_gpu.core.versions import LEADER_WORKER_SET
from eks_gpu.plan.addons.addon import Addon, Needs, Values
from eks_gpu.plan.addons.chart_images import REPOSITORY_ALONE, ChartImage
from eks_gpu.plan.addons.reliance import Reliance, on, one_of, unset

# The registry has the chart under a tag without the v, and the image under one with it.
_IMAGE = ChartImage("image.manager", REPOSITORY_ALONE, "registry.k8s.io/lws/lws", "", f"v{LEADER_WORKER_SET.version}")


def _values(needs: Needs) -> Values:
    return {
        # The chart's source names a staging build of main, and one release was published that way.
        "image": {"manager": {"repository": _IMAGE.location, "tag": _IMAGE.tag, "pullPolicy": "IfNotPresent"}},
        # While it is down, a group that fails is not replaced.
        "priorityClassName": "system-cluster-critical",
        # The chart asks for a whole core and 1 GiB.
        "resources": {"requests": {"cpu": "100m", "memory": "256Mi"}},
    }


def _reliances(needs: Needs, values: Mapping[str, Any]) -> Iterator[Reliance]:
    yield Reliance(
        "The controller's webhook would not answer, so no pod of a service with `nodes` could start.",
        {"replicaCount": on, "service.port": one_of(9443)},
    )
    yield Reliance(
        "No pod of a service with `nodes` could start without cert-manager, or without that scheduler.",
        {"enableCertManager": unset, "gangSchedulingManagement": unset},
        fix="Remove this, unless you install it yourself.",
    )


ADDON = Addon(
    LEADER_WORKER_SET,
    "lws",
    _values,
    is_wanted=lambda needs: needs.has_groups,
    wanted_by="a Triton service with `nodes`",
    reliances=_reliances,
    images=lambda needs: [_IMAGE],
)
