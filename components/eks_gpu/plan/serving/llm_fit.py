"""Whether a language model fits the pod's GPUs, and what would."""

from dataclasses import replace

from eks_gpu.core.findings import Report
from eks_gpu.plan.pools.advice import GPU_COUNTS, suggest, suggest_across_nodes
from eks_gpu.plan.pools.pool import PoolPlan
from eks_gpu.plan.serving.llm_needs import MEMORY_FRACTION, WORKING_GIB, SizedLlm
from eks_gpu.plan.serving.llm_shape import round_down
from eks_gpu.plan.serving.pod_resources import PodResources

_HIGHEST_DEFAULT_FRACTION = 0.92
_SHORTEST_ADVISED_CONTEXT = 2048
# Each moves memory, or changes the model, in a way that the arithmetic does not follow.
_UNFOLLOWED = (
    "cpu_offload_gb",
    "hf_overrides",
    "decode_context_parallel_size",
    "enable_expert_parallel",
    "runner",
    "kv_cache_memory_bytes",
    "language_model_only",
    "limit_mm_per_prompt",
)


def check_llm(name: str, sized: SizedLlm, pool: PoolPlan, pod: PodResources, report: Report, *, nodes: int = 1) -> None:
    """`report` is at `models`."""
    llm, tensor, pipeline = sized.llm, sized.count("tensor_parallel_size"), sized.count("pipeline_parallel_size")
    if not _is_followed(sized):
        report = report.lenient()
    if not llm.divides(tensor):
        sizes = ", ".join(str(size) for size in range(1, GPU_COUNTS[-1] + 1) if llm.divides(size))
        rest = f", and a pipeline_parallel_size that brings the product to {tensor * pipeline}" if nodes > 1 else ""
        report.error(
            "llm-parallel",
            f"{name} has {llm.heads} attention heads and {llm.kv_heads} for keys and values, which a"
            f" tensor_parallel_size of {tensor} does not divide. Write one of {sizes}{rest}.",
        )
    elif llm.longest and sized.context > llm.longest:  # VLLM_ALLOW_LONG_MAX_MODEL_LEN or hf_overrides can allow it
        report.warn(
            "llm-context",
            f"{name} reads at most {llm.longest:,} tokens, and vLLM refuses a longer context by default."
            f' Write "max_model_len": {llm.longest} in model.json.',
        )
    elif pipeline > llm.layers:
        key = "`nodes`" if pipeline == nodes else "pipeline_parallel_size"
        report.error("llm-parallel", f"{name} has only {llm.layers} layers. Lower {key}.")
    else:
        _check_memory(name, sized, pool, pod, nodes, report)


def _is_followed(sized: SizedLlm) -> bool:
    cache_type = str(sized.arguments.get("kv_cache_dtype", "auto"))
    return (
        sized.llm.is_certain
        and not any(sized.arguments.get(key) for key in _UNFOLLOWED)
        and sized.count("data_parallel_size") == 1  # it spreads experts too
        and cache_type.startswith(("auto", "fp8", "float16", "bfloat16"))
    )


def _check_memory(name: str, sized: SizedLlm, pool: PoolPlan, pod: PodResources, nodes: int, report: Report) -> None:
    tensor, pipeline = sized.count("tensor_parallel_size"), sized.count("pipeline_parallel_size")
    weights, cache = sized.weights_gib(tensor * pipeline), sized.cache_gib(sized.context, tensor, pipeline)
    budget = _budget_gib(sized, pool, pod, MEMORY_FRACTION)
    if weights + cache + WORKING_GIB <= budget:
        return
    needs = (
        f"By its config.json, {name} needs {weights:.1f} GiB for weights and {cache:.1f} GiB for the KV cache of"
        f" {sized.context:,} tokens on {'one GPU' if tensor * pipeline == 1 else f'each of {tensor * pipeline} GPUs'},"
        f" and vLLM may use {budget:.1f} GiB of pool {pool.name}'s {pod.slot.profile or pool.machine.type.gpu.name}."
    )
    usual = _budget_gib(sized._replace(arguments={}), pool, pod, MEMORY_FRACTION)
    fix = _what_fits(sized, pool, pod, nodes, usual - weights - WORKING_GIB)
    if budget < MEMORY_FRACTION * pod.slot.memory_gib - 0.25:
        fraction = int(100 * usual / pod.slot.device_memory_gib + 1e-6) / 100
        raised = f'Write "gpu_memory_utilization": {fraction} in model.json'
        fix = f"{raised}." if weights + cache + WORKING_GIB <= usual else f"{raised}, though that is not enough. {fix}"
    if weights + cache > _budget_gib(sized, pool, pod, _HIGHEST_DEFAULT_FRACTION):
        report.error("llm-memory", f"{needs} {fix}")
    else:
        report.warn("llm-memory", f"{needs} That leaves under {WORKING_GIB} GiB to compute in. {fix}")


def _budget_gib(sized: SizedLlm, pool: PoolPlan, pod: PodResources, default: float) -> float:
    fraction = sized.arguments.get("gpu_memory_utilization")
    fraction = fraction if isinstance(fraction, int | float) and 0 < fraction <= 1 else default
    limit = pod.slot.memory_gib if pool.sharing.mode == "mps" else pod.slot.device_memory_gib
    return min(limit, fraction * pod.slot.device_memory_gib)


def _what_fits(sized: SizedLlm, pool: PoolPlan, pod: PodResources, nodes: int, room_gib: float) -> str:
    tensor, pipeline = sized.count("tensor_parallel_size"), sized.count("pipeline_parallel_size")
    options = []
    context = round_down(sized.context)
    while context >= _SHORTEST_ADVISED_CONTEXT and sized.cache_gib(context, tensor, pipeline) > room_gib:
        context //= 2
    if context >= _SHORTEST_ADVISED_CONTEXT:
        options.append(f'write "max_model_len": {context} in model.json')
    need, machine = sized.need(), pool.machine.type
    here = [gpus for gpus, gib in need.splits if gib <= pod.slot.memory_gib and gpus <= machine.gpu_count]
    wider = [
        span.nodes
        for span in need.spans
        if span.gpus == machine.gpu_count and span.nodes > nodes and span.gib <= pod.slot.memory_gib
    ]
    if nodes > 1 and wider:
        options.append(f"set `nodes: {wider[0]}`")
    elif here and pool.sharing.mode == "whole":
        more = "write" if here[0] == pod.slots else f"set `gpus: {here[0]}` with"
        options.append(f'{more} "tensor_parallel_size": {here[0]} in model.json')
    elif pool.sharing.mode != "whole" and need.process_gib <= machine.gpu.usable_gib:
        options.append("take `sharing` off the pool")
    elif found := suggest(replace(need, region=pool.region or need.region)):
        gpus = found[0].gpus
        spread = f', `gpus: {gpus}` and "tensor_parallel_size": {gpus}' if gpus > 1 or tensor > 1 else ""
        disk = f" and a diskGib of {found[0].disk_gib}" if (found[0].disk_gib or 0) > pool.spec.disk_gib else ""
        alone = ", without `nodes`" if nodes > 1 else ""
        options.append(f"use whole GPUs of {found[0].type.name}{disk}{spread}{alone}")
    elif wider and pool.sharing.mode == "whole":
        options.append(f"set `gpus: {machine.gpu_count}` and the experimental `nodes: {wider[0]}`")
    elif found := suggest_across_nodes(replace(need, region=pool.region or need.region)):
        keys = f"`gpus: {found[0].gpus}` and the experimental `nodes: {found[0].span}`"
        options.append(f"use {found[0].type.name} with `fabric: efa`, {keys}")
    if not options:
        return "No node holds it, nor a group of them. Choose a quantised checkpoint, or a smaller model."
    return f"To make it fit, {', or '.join(options)}."
