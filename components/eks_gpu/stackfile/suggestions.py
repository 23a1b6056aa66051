"""Which key the user probably meant."""

from collections.abc import Iterator, Mapping
from functools import cache

from pydantic import BaseModel

from eks_gpu.core.spelling import letters, nearest
from eks_gpu.spec.pool import PoolSpec
from eks_gpu.stackfile.key_types import Shape, keys_of

# What eksctl, Terraform, Karpenter and Kubernetes call the same thing.
_OTHER_TOOLS = {
    "gpuPools": ("pools", "nodegroups", "nodepools", "managednodegroups"),
    "triton": ("services",),
    "environment": ("env", "stage"),
    "instanceType": ("type", "instance", "machinetype"),
    "nodes": ("count", "size", "minsize", "maxsize", "desiredsize", "desiredcapacity", "minnodes", "maxnodes"),
    "min": ("minimum", "minsize", "minreplicas"),
    "max": ("maximum", "maxsize", "maxreplicas"),
    "zones": ("availabilityzone", "availabilityzones", "az", "azs"),
    "diskGib": ("disk", "disksize", "volumesize"),
    "capacity": ("capacitytype", "spot"),
    "fabric": ("efa", "efaenabled"),
    "sharing": ("mig", "mps", "timeslicing"),
    "mode": ("strategy", "type"),
    "version": ("kubernetesversion", "clusterversion"),
    "models": ("modelrepository",),
    "monthlyUsd": ("monthly", "usd"),
    "training": ("kueue", "trainer", "kubeflow", "kubeflowtrainer", "trainingoperator", "jobset"),
    "leaderWorkerSet": ("lws",),
}
# Words whose counterpart on a pool takes another value, so that its name alone would not help.
_ON_A_POOL = {
    "karpenter": ("provisioner", "For Karpenter's nodes, write `provisioner: karpenter`."),
    "limits": ("nodes", "A pool's limit is `nodes.max`, which counts nodes, as in `nodes: {max: 8}`."),
}


def counterpart(word: str, model: type[BaseModel]) -> tuple[str, str] | None:
    """The key that does this word's job, and how to write it."""
    meant = nearest(word, _ON_A_POOL, cutoff=0.85) if issubclass(model, PoolSpec) else None
    return _ON_A_POOL[meant] if meant else None


def nearest_key(word: str, keys: Mapping[str, object]) -> str | None:
    return next((key for key in keys if letters(word) in _OTHER_TOOLS.get(key, ())), None) or nearest(word, keys)


def homes_of(word: str, model: type[BaseModel]) -> list[tuple[str, ...]]:
    """The places below a model that have such a key, nearest first. `*` stands for a name."""
    return _homes(model).get(letters(word), [])


@cache
def _homes(model: type[BaseModel]) -> dict[str, list[tuple[str, ...]]]:
    homes: dict[str, list[tuple[str, ...]]] = {}
    for path in sorted(_paths(Shape("model", model=model), ()), key=len):
        homes.setdefault(letters(path[-1]), []).append(path)
    return homes


def _paths(shape: Shape, path: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    if shape.kind == "model":
        for name, key in keys_of(shape.model).items():
            yield (*path, name)
            yield from _paths(key.shape, (*path, name))
    for part in shape.parts:
        yield from _paths(part, path if shape.kind == "either" else (*path, "*"))
