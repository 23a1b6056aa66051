"""Karpenter's requirements, tried on the labels that it gives each instance type."""

import operator
import re
from collections.abc import Iterable, Mapping
from functools import cache

from eks_gpu.hardware import catalog
from eks_gpu.hardware.cpu_types import cpu_type
from eks_gpu_policies.nodes import INSTANCE_TYPE_LABEL
from eks_gpu_policies.values import Value

# None is a label that the node lacks. One that is left out is not known, and meets any requirement.
Labels = Mapping[str, str | None]

_COMPARISONS = {"Gt": operator.gt, "Lt": operator.lt, "Gte": operator.ge, "Lte": operator.le}


def meets(labels: Labels, requirements: Iterable[Value]) -> bool:
    return all(
        _holds(labels[key], one["operator"].text, one["values"].texts)
        for one in requirements
        if (key := one["key"].text) in labels
    )


def _holds(value: str | None, test: str, wanted: list[str]) -> bool:
    if test in _COMPARISONS:
        numbers = [int(text) for text in (value or "", *wanted) if text.isdecimal()]
        return len(numbers) == 2 and bool(_COMPARISONS[test](*numbers))
    return {"In": value in wanted, "NotIn": value not in wanted, "DoesNotExist": value is None}.get(
        test, value is not None
    )


@cache
def labels_of_type(name: str) -> Labels:
    family, _, size = name.partition(".")
    facts: dict[str, object] = {"family": family, "size": size}
    labels: dict[str, str | None] = {INSTANCE_TYPE_LABEL: name}
    if parts := re.match(r"([a-z]+)(?:-\d+tb)?(\d+)", family):
        facts |= {"category": parts[1], "generation": parts[2]}
    with_gpus = catalog.instance_types().get(name)
    if known := with_gpus or cpu_type(name):
        labels["kubernetes.io/arch"] = "arm64" if known.architecture.startswith("arm64") else "amd64"
        facts |= {
            "cpu": known.vcpus,
            "memory": known.memory_mib,
            "gpu-manufacturer": with_gpus and "nvidia",
            "gpu-name": with_gpus and with_gpus.gpu.name.lower().replace(" ", "-"),
            "gpu-count": with_gpus and with_gpus.gpu_count,
            "gpu-memory": with_gpus and with_gpus.gpu_memory_mib,
        }
    return labels | {
        f"karpenter.k8s.aws/instance-{fact}": None if value is None else str(value) for fact, value in facts.items()
    }
