"""A vLLM model's own files, read into what it needs of each GPU."""

import posixpath
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from eks_gpu.plan.pools.advice import GPU_COUNTS, NODE_COUNTS, Isolation, Need, Span
from eks_gpu.plan.serving.llm_shape import GIB, Llm, llm_of
from eks_gpu.plan.serving.local_copy import LOCAL_REPOSITORY
from eks_gpu.plan.serving.models.model import Contents, Model
from eks_gpu.spec.hardware import Architecture

MEMORY_FRACTION = 0.9  # vLLM's default gpu_memory_utilization, which later releases raise a little
WORKING_GIB = 2  # for activations and CUDA graphs. An allowance: it varies with the model and the batch
HUB_CONFIG, HUB_INDEX = "config.json", "model.safetensors.index.json"
_ADVISED_SEQUENCES = 2


class SizedLlm(NamedTuple):
    llm: Llm
    arguments: Mapping[str, Any]

    def count(self, key: str, default: int = 1) -> int:
        value = self.arguments.get(key, self.arguments.get(key.replace("_", "-")))  # slips that have their own finding
        value = int(value[:12]) if isinstance(value, str) and value.isdecimal() else value
        return value if type(value) is int and 0 < value < 2**31 else default

    @property
    def context(self) -> int:
        """With a max_model_len of -1, vLLM takes whatever fits."""
        if self.arguments.get("max_model_len") in (-1, "auto"):
            return 1
        return self.count("max_model_len", self.llm.default_context)

    def weights_gib(self, gpus: int) -> float:
        return self.llm.weight_bytes / GIB / gpus

    def cache_gib(self, tokens: int, tensor_size: int, pipeline_size: int = 1) -> float:
        value_bytes = 1 if str(self.arguments.get("kv_cache_dtype")).startswith("fp8") else 2
        return self.llm.cache_bytes(tokens, tensor_size, pipeline_size, value_bytes=value_bytes) / GIB

    def advised_gib(self, gpus: int, nodes: int = 1) -> float:
        """Of each GPU's whole memory."""
        cache = _ADVISED_SEQUENCES * self.cache_gib(self.context, gpus, nodes)
        return (self.weights_gib(gpus * nodes) + cache + WORKING_GIB) / MEMORY_FRACTION

    def need(self) -> Need:
        return Need(
            gpu_memory_gib=round(self.advised_gib(1), 1),
            replicas=1,
            isolation=Isolation.FAULT,  # vLLM takes most of whatever memory it sees
            cpu_millis=2000,
            memory_mib=10 * 1024,
            architecture=Architecture.X86_64,
            splits=tuple((gpus, self.advised_gib(gpus)) for gpus in GPU_COUNTS[1:] if self.llm.divides(gpus)),
            spans=tuple(
                Span(gpus, nodes, self.advised_gib(gpus, nodes))
                for gpus in filter(self.llm.divides, GPU_COUNTS)
                for nodes in NODE_COUNTS
                if nodes <= self.llm.layers
            ),
            disk_gib=self.llm.download_bytes / GIB,
            bfloat16=self.llm.wants_bfloat16,
        )


def sized_llm(model: Model, contents: Contents) -> SizedLlm | None:
    """For a vLLM model that keeps its config.json, with its weights or beside model.json."""
    if model.backend != "vllm" or not model.versions:
        return None
    source = str(model.engine_arguments.get("model"))
    is_local = source.startswith(f"{LOCAL_REPOSITORY}/")
    folders = [posixpath.relpath(source, LOCAL_REPOSITORY)] if is_local else []
    for folder in (*folders, f"{model.name}/{model.versions[-1]}", model.name):
        if config := contents.json_object(f"{folder}/{HUB_CONFIG}"):
            llm = llm_of(config, model.engine_arguments, stored_bytes(contents, folder))
            return SizedLlm(llm, model.engine_arguments) if llm else None
    return None


def unread_config(model: Model, contents: Contents) -> str | None:
    """A file beside model.json that was meant to be the model's config.json, and cannot serve."""
    folder = f"{model.name}/{model.versions[-1]}/" if model.backend == "vllm" and model.versions else None
    names = (
        key for key in contents.sizes if folder and re.fullmatch(rf"{re.escape(folder)}(?i:config)\b[^/]*json.*", key)
    )
    found = next(names, None)
    return None if folder and contents.json_object(folder + HUB_CONFIG) else found


def stored_bytes(contents: Contents, folder: str) -> int | None:
    metadata = contents.json_object(posixpath.join(folder, HUB_INDEX)).get("metadata")
    size = metadata.get("total_size") if isinstance(metadata, dict) else None
    return size if type(size) is int and 0 < size < 2**50 else None
