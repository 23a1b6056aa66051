"""Kubeflow Trainer, with JobSet. Its CRDs are templates, so uninstalling it deletes every TrainJob."""

from collections.abc import Iterator, Mapping
from typing import Any

from eks_gpu.core.versions import KUEUE, TRAINER
from eks_gpu.plan.addons.addon import Addon, Needs, Values
from eks_gpu.plan.addons.chart_images import (
    REGISTRY_AND_REPOSITORY,
    REPOSITORY_ALONE,
    ChartImage,
    unless_off,
    value_at,
    when,
)
from eks_gpu.plan.addons.reliance import Reliance, on, unset

_STOCK_RUNTIMES = (
    "runtimes.defaultEnabled",
    *(f"runtimes.{name}Distributed.enabled" for name in ("torch", "deepspeed", "mlx", "jax", "xgboost")),
    *(f"runtimes.torchtuneDistributed.{name}.enabled" for name in ("llama3_2_1B", "llama3_2_3B", "qwen2_5_1_5B")),
    "dataCache.runtimes.torchDistributedWithCache.enabled",
)


def _values(needs: Needs) -> Values:
    requests = {"requests": {"cpu": "50m", "memory": "128Mi"}}
    return {"manager": {"resources": requests}, "jobset": {"controller": {"resources": requests}}}


def _reliances(needs: Needs, values: Mapping[str, Any]) -> Iterator[Reliance]:
    yield Reliance("Helm would delete Trainer's CRDs, and with them every TrainJob.", {"crds.enabled": on})
    yield Reliance("No TrainJob could be made.", {"manager.replicas": on, "jobset.controller.replicas": on})
    yield Reliance(
        "The chart's own runtimes select no pool, so teams' jobs may not use them.",
        dict.fromkeys(_STOCK_RUNTIMES, unset),
    )


def _installs_runtimes(values: Mapping[str, Any]) -> bool:
    return any(value_at(values, switch) for switch in _STOCK_RUNTIMES)


def _images(needs: Needs) -> list[ChartImage]:
    manager, tag = "kubeflow/trainer/trainer-controller-manager", f"v{TRAINER.version}"
    jobset, lws = "registry.k8s.io/jobset/jobset", "registry.k8s.io/lws/lws"
    return [
        ChartImage("image", REGISTRY_AND_REPOSITORY, "ghcr.io", manager, tag),
        ChartImage("jobset.image", REPOSITORY_ALONE, jobset, "", "v0.12.0", unless_off("jobset.install")),
        ChartImage("lws.image.manager", REPOSITORY_ALONE, lws, "", "v0.8.0", when("dataCache.enabled")),
        ChartImage(
            "runtimes.installer.image", REGISTRY_AND_REPOSITORY, "docker.io", "alpine", "3.21", _installs_runtimes
        ),
    ]


ADDON = Addon(
    TRAINER,
    "trainer",
    _values,
    is_wanted=lambda needs: needs.install.training,
    wanted_by="a stack with `install.training`",
    reliances=_reliances,
    after=(KUEUE,),
    images=_images,
)
