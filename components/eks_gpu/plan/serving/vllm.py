"""Whether vLLM models suit the pod's GPUs."""

from collections.abc import Sequence
from math import prod

from eks_gpu.core.findings import Report
from eks_gpu.plan.pools.pool import PoolPlan
from eks_gpu.plan.serving.llm_needs import MEMORY_FRACTION
from eks_gpu.plan.serving.models.model import Model
from eks_gpu.plan.serving.pod_resources import PodResources, more_gpus
from eks_gpu.plan.serving.vllm_arguments import check_arguments

_FIRST_TO_CHECK_PIPELINES = "26.01"


def check_vllm(
    models: Sequence[Model], pool: PoolPlan, pod: PodResources, release: str, report: Report, *, nodes: int = 1
) -> None:
    """`report` is at the service."""
    gpu = pool.machine.type.gpu
    for model in models:
        check_arguments(model, report.at("models"))
        if nodes == 1 and (used := _gpus_used(model)) > pod.slots:
            whole, rest = divmod(used, count := pool.machine.type.gpu_count)
            spans = whole > 1 and not rest and pool.sharing.mode == "whole"
            across = f", or set `gpus: {count}` and `nodes: {whole}`" if spans else ""
            report.at("gpus").error(
                "vllm-gpus",
                f"{model.name}'s model.json spreads it over {used} GPUs, and each pod gets {pod.slots}."
                f" {more_gpus(pool, used)}{across}, or lower its parallel sizes.",
            )
        checked = ("tensor", "pipeline") if release >= _FIRST_TO_CHECK_PIPELINES else ("tensor",)
        if _gpus_used(model, checked) > 1 and any(group.is_on_gpus for group in model.groups):
            report.at("models").error(
                "vllm-kind",
                f"{model.name} uses several GPUs, which the vLLM backend allows only with KIND_MODEL."
                f" Write instance_group [{{ count: 1, kind: KIND_MODEL }}] in {model.config_file}.",
            )
        if model.engine_arguments.get("dtype") == "bfloat16" and not gpu.has_bfloat16:
            report.at("models").error(
                "gpu-data-type",
                f"{model.name}'s model.json asks for bfloat16, which the {gpu.name} of pool {pool.name} lacks."
                ' Write "dtype": "float16", or use a pool such as g5 or g6.',
            )
    _check_memory(models, pod, report.at("models"))


def _gpus_used(model: Model, kinds: Sequence[str] = ("tensor", "pipeline", "data")) -> int:
    sizes = [model.engine_arguments.get(f"{kind}_parallel_size") for kind in kinds]
    return prod(min(size, 10**6) for size in sizes if isinstance(size, int) and size > 0)


def _engines_on(model: Model, gpu: int) -> int:
    """An engine that places itself starts at the first GPU."""
    return len(model.versions) * sum(
        group.copies
        for group in model.groups
        if (gpu in (group.gpus or (gpu,)) if group.is_on_gpus else gpu < _gpus_used(model))
    )


def _check_memory(models: Sequence[Model], pod: PodResources, report: Report) -> None:
    def claim(model: Model, gpu: int) -> float:
        fraction = model.engine_arguments.get("gpu_memory_utilization", MEMORY_FRACTION)
        is_number = isinstance(fraction, int | float) and 0 < fraction <= 1
        return _engines_on(model, gpu) * fraction if is_number else 0

    busiest = max(range(pod.slots), key=lambda gpu: sum(claim(model, gpu) for model in models))
    claimed = sum(claim(model, busiest) for model in models)
    share = pod.slot.memory_gib / pod.slot.device_memory_gib
    if claimed > share + 1e-9:
        engines = sum(_engines_on(model, busiest) for model in models)
        names = ", ".join(model.name for model in models if claim(model, busiest))
        fitting = int(100 * MEMORY_FRACTION * share / engines) / 100
        who, each = ("vLLM", "") if engines == 1 else (f"{engines} vLLM engines", "each ")
        report.warn(
            "vllm-memory",
            f"{who} will claim {claimed:.0%} of one GPU's memory for {names}, and this pod's share is {share:.0%}."
            f" Set gpu_memory_utilization in {each}model.json to {fitting} or less.",
        )
