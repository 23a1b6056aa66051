"""The cluster's own Karpenter: a clash where the stack brings one, and otherwise what its pools rely on."""

import re
from collections.abc import Iterator

from eks_gpu.core.versions import KARPENTER, KARPENTER_CRDS
from eks_gpu.live.doctor.existing.inhabitants import Inhabitants
from eks_gpu.live.kube.api import Object, labels_of
from eks_gpu.live.kube.workloads import Workload, version_in
from eks_gpu.live.results import Check, Result
from eks_gpu.plan.platform import PlatformPlan
from eks_gpu.spec.pool import Market

_NODE_POOLS = "nodepools.karpenter.sh"
_OVERLAYS = "nodeoverlays.karpenter.sh"
_CLASSES = "ec2nodeclasses.karpenter.k8s.aws"
_FIRST_WITH_OVERLAYS = (1, 7)
# The oldest Karpenter for each Kubernetes version, from its table of compatibility.
_FIRST_FOR_KUBERNETES = {"1.35": (1, 9), "1.36": (1, 13)}
_PINNED = tuple(map(int, KARPENTER.version.split(".")[:2]))
_USE_OURS = "Have its owner install Karpenter, or remove `install.karpenter`."


def karpenter_clashes(there: Inhabitants) -> Iterator[Result]:
    check = Check("clash", KARPENTER.name)
    if others := _controllers(there):
        yield check.failed(
            f"The cluster runs {others[0]}, and a second would work against it. Set `install: {{karpenter: false}}`."
        )
    elif there.crd(_NODE_POOLS) and not there.has_installed(KARPENTER_CRDS):
        yield check.failed(
            f"The cluster has the CRD {_NODE_POOLS}, as with Auto Mode, and a destroy would delete it with every"
            " NodePool. Delete it if nothing uses it. Otherwise remove `provisioner` to get managed node groups."
        )


def check_owners_karpenter(there: Inhabitants, plan: PlatformPlan) -> Iterator[Result]:
    check, controllers = Check("missing", KARPENTER.name), _controllers(there)
    if not (controllers and (classes := there.crd(_CLASSES))):
        yield check.failed(
            f"The cluster runs no Karpenter that takes an EC2NodeClass; Auto Mode's does not. {_USE_OURS}"
        )
        return
    check = Check(KARPENTER.name, str(controllers[0]))
    results = [*_version(check, controllers[0], plan.cluster.version), *_settings(check, controllers[0], plan)]
    if not there.crd(_OVERLAYS):
        results.append(
            check.failed(
                f"The cluster lacks the CRD {_OVERLAYS}. Have its owner upgrade the chart {KARPENTER_CRDS.name}."
            )
        )
    has_efa = any(pool.interfaces and pool.spec.uses_karpenter for pool in plan.all_pools.values())
    if has_efa and not _fields(classes) >= {"networkInterfaces", "placementGroupSelector"}:
        results.append(check.failed("Its EC2NodeClass cannot describe EFA. Have its owner upgrade it and its CRDs."))
    yield from results or [check.ok("It suits the pools. `verify` shows whether its role may start their nodes.")]


def _controllers(there: Inhabitants) -> list[Workload]:
    """Its image is named `controller`, as many are."""
    found = [
        one
        for one in there.deployments
        if one.variable("KARPENTER_SERVICE") or labels_of(one.manifest).get("app.kubernetes.io/name") == KARPENTER.name
    ]
    return [one for one in found if there.others([one], min(one.programs), KARPENTER)]


def _version(check: Check, controller: Workload, kubernetes: str) -> Iterator[Result]:
    label = labels_of(controller.manifest).get("app.kubernetes.io/version", "")
    version = controller.version("controller") or version_in(label)
    least = _FIRST_FOR_KUBERNETES.get(kubernetes, _FIRST_WITH_OVERLAYS)
    needs = f"The pools need {least[0]}.{least[1]} or later on Kubernetes {kubernetes}"
    if not version:
        yield check.warning(f"It tells no version. {needs}.")
    elif version < least:
        yield check.failed(f"It is {version[0]}.{version[1]}. {needs}. Have its owner upgrade it.")
    elif version < _PINNED:
        yield check.warning(
            f"It is {version[0]}.{version[1]}. Overlays are alpha, and a pool's slots and maximum rest on those of"
            f" {KARPENTER.version}. Have its owner upgrade it."
        )


def _settings(check: Check, controller: Workload, plan: PlatformPlan) -> Iterator[Result]:
    def setting(flag: str) -> str:
        return (controller.flag(flag) or [controller.variable(flag.upper().replace("-", "_"))])[-1]

    gates = dict(re.findall(r"(\w+)\s*=\s*(\w+)", setting("feature-gates")))
    pools = plan.needs.karpenter_pools
    if gates.get("NodeOverlay") != "true":
        yield check.failed(
            "Its overlays are off, so it would buy too many shared nodes and no MIG node. Have its owner set"
            " `settings.featureGates.nodeOverlay: true`."
        )
    if gates.get("ReservedCapacity") == "false" and any(pool.capacity.reservation for pool in pools):
        yield check.failed(
            "It would leave the reservation unused. Have its owner set `settings.featureGates.reservedCapacity: true`."
        )
    if setting("preference-policy") != "Ignore":
        yield check.warning(
            "It buys a node for each pod that prefers to spread, as Triton's do, up to the pool's maximum. Have its"
            " owner set `settings.preferencePolicy: Ignore`."
        )
    if not setting("interruption-queue") and any(Market.SPOT in pool.markets for pool in pools):
        yield check.warning(
            "It would not hear that AWS is about to take a spot node. Have its owner set `settings.interruptionQueue`."
        )


def _fields(crd: Object) -> set[str]:
    schemas = (version.get("schema", {}).get("openAPIV3Schema", {}) for version in crd["spec"].get("versions", ()))
    return {key for schema in schemas for key in schema.get("properties", {}).get("spec", {}).get("properties", {})}
