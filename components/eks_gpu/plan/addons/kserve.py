"""KServe in its standard mode: an InferenceService becomes a Deployment and a Service, with no Knative or Istio.

While its controller is down, running pods serve on, and only KServe's own new pods wait.
"""

from collections.abc import Iterator, Mapping
from typing import Any

from eks_gpu.core.versions import CERT_MANAGER, KSERVE, KSERVE_CRDS
from eks_gpu.plan.addons.addon import Addon, Needs, Values
from eks_gpu.plan.addons.chart_images import ChartImage, Keys
from eks_gpu.plan.addons.reliance import Reliance, on, one_of, unset

_WANTED_BY = "a stack with `install.kserve`"
_IMAGE_AND_TAG = Keys("image", None, "tag")


def _values(needs: Needs) -> Values:
    return {
        "kserve": {
            "controller": {
                "deploymentMode": "Standard",
                "gateway": {"disableIngressCreation": True, "disableIstioVirtualHost": True},
                "imagePullPolicy": "IfNotPresent",
                # It answers the webhooks too, and the chart would hold it to a tenth of a core.
                "resources": {"limits": {"cpu": "1", "memory": "1Gi"}},
                "rbacProxy": {"resources": {"requests": {"cpu": "10m", "memory": "32Mi"}}},
            },
            # No `endpoint`: KServe would set AWS_ENDPOINT_URL, which sends the role's call to STS there too.
            "storage": {
                "s3": {"region": needs.region},
                "containerSecurityContext": {"seccompProfile": {"type": "RuntimeDefault"}},
            },
            "security": {"autoMountServiceAccountToken": False},  # IRSA mounts a token of its own
        }
    }


def _reliances(needs: Needs, values: Mapping[str, Any]) -> Iterator[Reliance]:
    yield Reliance(
        "No InferenceService would get a pod, since the stack has no Knative.",
        {"kserve.controller.deploymentMode": one_of("Standard", "RawDeployment")},
        fix="Remove this, unless you install Knative yourself.",
    )
    yield Reliance(
        "KServe would make a route for each InferenceService, which is refused to a team without `publishing`.",
        {"kserve.controller.gateway.disableIngressCreation": on},
    )
    yield Reliance("KServe would have no configuration and no certificate.", {"kserve.createSharedResources": on})
    yield Reliance(
        "Pods would ask this address for their role's credentials too, so none could read S3 through a team's role.",
        {"kserve.storage.s3.endpoint": unset},
        fix="Remove this, unless your store has keys of its own.",
    )


def _images(needs: Needs) -> list[ChartImage]:
    def image(at: str, name: str, keys: Keys = _IMAGE_AND_TAG, *, is_pulled: bool = True) -> ChartImage:
        return ChartImage(f"kserve.{at}", keys, f"kserve/{name}", "", KSERVE.version, lambda values: is_pulled)

    proxy = "quay.io/brancz/kube-rbac-proxy:v0.18.0"
    return [
        image("controller", "kserve-controller"),
        ChartImage("kserve.controller", Keys("rbacProxyImage", None, ""), proxy, "", ""),
        image("storage", "storage-initializer"),
        image("agent", "agent"),  # beside a predictor that has a logger or a batcher
        image("router", "router", is_pulled=False),
        image("servingruntime.art", "art-explainer", Keys("image", None, "defaultVersion"), is_pulled=False),
    ]


CRDS = Addon(
    KSERVE_CRDS,
    "kserve-crds",
    lambda needs: {},
    is_wanted=lambda needs: needs.install.kserve,
    wanted_by=_WANTED_BY,
    images=lambda needs: (),
)

ADDON = Addon(
    KSERVE,
    "kserve-controller",
    _values,
    is_wanted=lambda needs: needs.install.kserve,
    wanted_by=_WANTED_BY,
    reliances=_reliances,
    after=(CERT_MANAGER, KSERVE_CRDS),
    images=_images,
)
