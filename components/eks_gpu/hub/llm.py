"""A vLLM repository for a language model. The weights stay on the hub, and each pod downloads them."""

import json
from typing import Any, NamedTuple

from eks_gpu.core.versions import TRITON_RELEASES
from eks_gpu.plan.pools.advice import Suggestion, suggest
from eks_gpu.plan.serving.engine_metrics import vllm_switch
from eks_gpu.plan.serving.llm_needs import HUB_CONFIG, HUB_INDEX, MEMORY_FRACTION, SizedLlm
from eks_gpu.plan.serving.llm_shape import GIB, llm_of
from eks_gpu.plan.serving.sizing import usual_context


class UnsuitableModelError(Exception):
    """A model that no service of ours can hold."""


class LlmRepository(NamedTuple):
    files: dict[str, str]
    service: dict[str, Any]  # less `pool` and `models`
    suggestion: Suggestion


def llm_repository(
    name: str, *, model: str, revision: str | None, config: str, weights_bytes: int | None, context: int | None = None
) -> LlmRepository:
    """`model` is a name on the hub or a path in the pod, and `config` the text of its config.json."""
    llm = llm_of(json.loads(config), {}, weights_bytes)
    if llm is None:
        raise UnsuitableModelError(
            f"The {HUB_CONFIG} of {model} gives no number of layers, heads or hidden units, so it cannot be sized."
            " Write its vLLM repository by hand."
        )
    if context and llm.context and context > llm.context:
        raise UnsuitableModelError(f"{model} reads at most {llm.context:,} tokens. Ask for no longer a context.")
    arguments: dict[str, Any] = {"model": model} | (
        {"revision": revision, "tokenizer_revision": revision} if revision else {}
    )
    arguments["max_model_len"] = context or usual_context(llm.context)
    suggestions = suggest(SizedLlm(llm, arguments).need())
    if not suggestions:
        raise UnsuitableModelError(
            f"{model} has {llm.weight_bytes / GIB:,.0f} GiB of weights, and no single node holds those with a context"
            f" of {arguments['max_model_len']:,} tokens. Choose a quantised checkpoint, or a smaller model."
            " To serve it across nodes, see docs/guides/llms.md."
        )
    gpus = suggestions[0].gpus
    arguments |= {"tensor_parallel_size": gpus, "gpu_memory_utilization": MEMORY_FRACTION}
    lines = ('backend: "vllm"', "instance_group [{ count: 1, kind: KIND_MODEL }]", vllm_switch(TRITON_RELEASES["vllm"]))
    files = {
        f"{name}/config.pbtxt": "\n".join(lines) + "\n",
        f"{name}/1/model.json": json.dumps(arguments, indent=2) + "\n",
        f"{name}/1/{HUB_CONFIG}": config,
    }
    if weights_bytes:
        files[f"{name}/1/{HUB_INDEX}"] = json.dumps({"metadata": {"total_size": weights_bytes}}) + "\n"
    service: dict[str, Any] = {"backend": "vllm", "api": "openai"} | ({"gpus": gpus} if gpus > 1 else {})
    return LlmRepository(files, service, suggestions[0])
