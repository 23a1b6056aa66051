"""cert-manager, which makes the certificate of KServe's webhooks. Uninstalling it deletes every Certificate."""

from collections.abc import Iterator, Mapping
from typing import Any

from eks_gpu.core.versions import CERT_MANAGER
from eks_gpu.plan.addons.addon import Addon, Needs, Values
from eks_gpu.plan.addons.chart_images import REPOSITORY_ALONE, ChartImage, Condition, unless_off
from eks_gpu.plan.addons.reliance import Reliance, on


def _values(needs: Needs) -> Values:
    def small(memory: str) -> Values:
        return {"resources": {"requests": {"cpu": "10m", "memory": memory}}}

    return {
        "crds": {"enabled": True, "keep": False},
        "global": {
            "leaderElection": {"namespace": CERT_MANAGER.namespace},  # a lease in kube-system would stay behind
            # Teams would otherwise get ACME orders, whose finalizers outlive the controller.
            "rbac": {"aggregateClusterRoles": False},
        },
        **small("64Mi"),
        "webhook": small("32Mi"),
        "cainjector": small("128Mi"),
    }


def _reliances(needs: Needs, values: Mapping[str, Any]) -> Iterator[Reliance]:
    yield Reliance(
        "KServe's webhooks would have no certificate that the API server trusts, so KServe would not install.",
        {
            "crds.enabled": on,
            "global.rbac.create": on,
            "replicaCount": on,
            "webhook.replicaCount": on,
            "cainjector.enabled": on,
            "cainjector.replicaCount": on,
        },
    )


def _images(needs: Needs) -> list[ChartImage]:
    def image(at: str, part: str, is_pulled: Condition) -> ChartImage:
        location = f"quay.io/jetstack/cert-manager-{part}"
        return ChartImage(at, REPOSITORY_ALONE, location, "", CERT_MANAGER.version, is_pulled)

    return [
        image("image", "controller", unless_off()),
        image("webhook.image", "webhook", unless_off()),
        *(image(f"{part}.image", part, unless_off(f"{part}.enabled")) for part in ("cainjector", "startupapicheck")),
        image("acmesolver.image", "acmesolver", lambda values: False),
    ]


ADDON = Addon(
    CERT_MANAGER,
    "cert-manager",
    _values,
    is_wanted=lambda needs: needs.install.kserve,
    wanted_by="a stack with `install.kserve`",
    reliances=_reliances,
    images=_images,
    refuses_unknown_values=True,
)
