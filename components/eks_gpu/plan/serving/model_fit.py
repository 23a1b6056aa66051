"""Whether a repository's models suit the pods that will run them, which Triton cannot know until it is too late."""

from eks_gpu.core.findings import Report
from eks_gpu.hardware.gpus import PROCESS_OVERHEAD_GIB
from eks_gpu.plan.pools.pool import PoolPlan
from eks_gpu.plan.serving.backends import check_backends
from eks_gpu.plan.serving.llm_fit import check_llm
from eks_gpu.plan.serving.llm_needs import sized_llm, unread_config
from eks_gpu.plan.serving.model_paths import check_paths
from eks_gpu.plan.serving.models.advice import advise_on_models
from eks_gpu.plan.serving.models.model import Model, Repository, choice
from eks_gpu.plan.serving.mps import FEWER_PROCESSES
from eks_gpu.plan.serving.pod_resources import PodResources, more_gpus
from eks_gpu.plan.serving.vllm import check_vllm
from eks_gpu.spec.triton import TritonSpec


def check_fit(
    spec: TritonSpec,
    repository: Repository,
    pool: PoolPlan | None,
    pod: PodResources | None,
    release: str,
    report: Report,
) -> None:
    """`report` is at the service."""
    check_backends(spec, repository, report)
    check_paths(spec, repository, report.at("models"))
    advise_on_models(spec, repository, report.at("models"))
    if pool is None or pod is None:
        return
    engines = [model for model in repository.at_start if model.backend == "vllm"]
    check_vllm(engines, pool, pod, release, report, nodes=spec.nodes)
    for model in repository.at_start:
        if sized := sized_llm(model, repository.contents):
            check_llm(model.name, sized, pool, pod, report.at("models"), nodes=spec.nodes)
        elif file := unread_config(model, repository.contents):
            report.at("models").warn(
                "llm-config",
                f"Whether {model.name} fits its GPUs was not checked: {file} is not JSON, or is not named config.json."
                " Download it again; a gated model's needs a token.",
            )
        _check_gpu_numbers(model, pool, pod, report.at("gpus"))
        _check_data_types(model, pool, report.at("models"))
        if model.config.HasField("sequence_batching") and spec.replicas.max > 1:
            report.at("replicas").warn(
                "sequence-on-many-pods",
                f"{model.name} keeps each sequence's state in one pod, and the Service may send its next request to"
                " another. Set `replicas: 1`, or have clients send a sequence over one gRPC stream.",
            )
    if (needed := cuda_processes(repository) * PROCESS_OVERHEAD_GIB) > pod.slot.memory_gib > PROCESS_OVERHEAD_GIB:
        report.at("models").warn(
            "many-processes",
            f"Each instance of a Python model is a process. If all use CUDA, they take about {needed:g} GiB of GPU"
            f" memory before any weights, and a slot has {pod.slot.memory_gib:.1f} GiB. {FEWER_PROCESSES}",
        )


def cuda_processes(repository: Repository | None) -> int:
    """On a pod's first GPU: the server, and one for each instance of a Python model or a vLLM engine."""
    return 1 + sum(
        len(model.versions) * group.copies
        for model in (repository.at_start if repository else ())
        for group in model.groups
        if model.backend in ("python", "vllm")
        and (group.is_on_gpus or group.is_self_placed)
        and 0 in (group.gpus or (0,))
    )


def _check_gpu_numbers(model: Model, pool: PoolPlan, pod: PodResources, report: Report) -> None:
    named = [gpu for group in model.groups if group.is_on_gpus for gpu in group.gpus]
    if absent := [gpu for gpu in named if not 0 <= gpu < pod.slots]:
        fix = f"{more_gpus(pool, max(absent) + 1)}, or remove" if min(absent) > 0 else "Remove"
        report.error(
            "gpu-number",
            f"{model.config_file} names GPU {max(absent)}, and a pod has {pod.slots}, numbered from 0."
            f" {fix} `gpus` from that instance_group.",
        )


def _check_data_types(model: Model, pool: PoolPlan, report: Report) -> None:
    gpu = pool.machine.type.gpu
    on_gpu = model.backend in ("tensorrt", "onnxruntime", "pytorch") and any(one.is_on_gpus for one in model.groups)
    if (
        on_gpu
        and not gpu.has_bfloat16
        and any(choice(tensor, "data_type") == "TYPE_BF16" for _, tensor in model.tensors)
    ):
        report.warn(
            "gpu-data-type",
            f"{model.name} has TYPE_BF16 tensors, and the {gpu.name} of pool {pool.name} cannot compute in bfloat16."
            " Export it with FP16, or use a pool such as g5 or g6.",
        )
