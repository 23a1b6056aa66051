"""From a text model's last layer to its answer, as sentence-transformers and transformers' pipelines compute it."""

import posixpath
from typing import Any

import numpy as np

from eks_gpu.core.spelling import quoted
from eks_gpu.hub.configs import Tensor
from eks_gpu.hub.errors import ModelError
from eks_gpu.hub.graphs.encoders import Tokens
from eks_gpu.hub.graphs.graph import Graph
from eks_gpu.hub.graphs.layers import Layers, Weights
from eks_gpu.hub.source import WEIGHTS, Source
from eks_gpu.plan.serving.llm_needs import HUB_CONFIG

MODULES, LIBRARY_CONFIG, LABELS_FILE = "modules.json", "config_sentence_transformers.json", "labels.txt"

# In the order in which their results are joined.
_POOLING_SWITCHES = {
    "pooling_mode_cls_token": "cls",
    "pooling_mode_max_tokens": "max",
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "pooling_mode_weightedmean_tokens": "weightedmean",
    "pooling_mode_lasttoken": "lasttoken",
}
_ACTIVATIONS = {"Identity": "Identity", "ReLU": "Relu", "Sigmoid": "Sigmoid", "Tanh": "Tanh"}
_POOLING_ONLY = [{"type": "sentence_transformers.models.Pooling", "path": "1_Pooling"}]


def modules_of(source: Source) -> list[tuple[str, str]]:
    """The kind and folder of each that follows the transformer."""
    listed = source.read(MODULES, list)
    if listed and (_kind(listed[0]), listed[0]["path"]) != ("Transformer", ""):
        raise _unsupported(source, f"a first module {quoted(listed[0]['type'])} in {quoted(listed[0]['path'])}")
    return [(_kind(module), module["path"]) for module in (listed[1:] if listed else _POOLING_ONLY)]


def default_prompt(source: Source) -> str:
    settings = source.read(LIBRARY_CONFIG)
    return str((settings.get("prompts") or {}).get(settings.get("default_prompt_name")) or "")


def embedding(graph: Graph, source: Source, vectors: str, tokens: Tokens, width: int) -> list[Tensor]:
    x = vectors
    for kind, folder in modules_of(source):
        settings = source.read(posixpath.join(folder, HUB_CONFIG)) if folder else {}
        if (kind == "Pooling") != (x == vectors) or kind not in ("Pooling", "Dense", "Normalize"):
            raise _unsupported(source, f"the module {quoted(kind)} in that place")
        if kind == "Pooling":
            pooled = [_pool(graph, source, mode, x, tokens) for mode in _pooling_modes(source, folder, settings)]
            x, width = graph("Concat", *pooled, axis=1), width * len(pooled)
        elif kind == "Dense":
            x, width = _dense(graph, source, folder, settings, x), settings["out_features"]
        else:
            x = graph("Div", x, graph("Max", graph.along("ReduceL2", x, 1), 1e-12))
    if x == vectors:
        raise _unsupported(source, "no pooling")
    if (kept := source.read(LIBRARY_CONFIG).get("truncate_dim")) and kept < width:
        x, width = graph("Slice", x, [0], [kept], [1]), kept
    graph.name_as("embedding", x)
    return [Tensor("embedding", "FP32", (width,))]


def relevance(graph: Graph, source: Source, logits: str) -> list[Tensor]:
    config = source.read(HUB_CONFIG)
    activation = (
        source.read(LIBRARY_CONFIG).get("activation_fn")
        or config.get("sentence_transformers", {}).get("activation_fn")
        or config.get("sbert_ce_default_activation_function")
    )
    graph.name_as("score", graph(_operator(source, activation or "Sigmoid"), logits))
    return [Tensor("score", "FP32", (1,))]


def classes(graph: Graph, config: Any, logits: str, *, named: bool) -> list[Tensor]:
    """Only with `named` does the graph give the label, as text, which TensorRT has no type for."""
    if config.problem_type == "regression":
        scores = logits
    elif config.problem_type == "multi_label_classification" or config.num_labels == 1:
        scores = graph("Sigmoid", logits)
    else:
        scores = graph("Softmax", logits, axis=1)
    graph.name_as("score", graph.along("ReduceMax", scores, 1))
    graph.name_as("scores", scores)
    numbers = [Tensor("score", "FP32", (1,)), Tensor("scores", "FP32", (config.num_labels,), label_file=LABELS_FILE)]
    if not named:
        return numbers
    graph.name_as("label", graph("Gather", np.array(labels_of(config), object), graph("ArgMax", scores, axis=1)))
    return [Tensor("label", "STRING", (1,)), *numbers]


def labels_of(config: Any) -> list[str]:
    return [" ".join(str(config.id2label[index]).splitlines()) for index in range(config.num_labels)]


def _pooling_modes(source: Source, folder: str, settings: dict[str, Any]) -> list[str]:
    if source.has(MODULES):
        source.fetch(posixpath.join(folder, HUB_CONFIG))  # without it, any pooling would be a guess
    if default_prompt(source) and not settings.get("include_prompt", True):
        raise _unsupported(source, "a prompt that its pooling leaves out")
    modes = settings.get("pooling_mode") or [mode for key, mode in _POOLING_SWITCHES.items() if settings.get(key)]
    return [modes] if isinstance(modes, str) else modes or ["mean"]


def _pool(graph: Graph, source: Source, mode: str, vectors: str, tokens: Tokens) -> str:
    if mode == "cls":
        return graph("Gather", vectors, 0, axis=1)
    shares = graph.cast(tokens.mask, np.float32)
    if mode == "max":
        padding = graph.along("Unsqueeze", graph("Mul", graph("Sub", 1.0, shares), -1e9), 2)
        return graph.along("ReduceMax", graph("Add", vectors, padding), 1, keepdims=0)
    numbers = graph("Add", tokens.positions, 1)
    if mode == "weightedmean":
        shares = graph("Mul", shares, graph.cast(numbers, np.float32))
    elif mode == "lasttoken":
        lengths = graph.cast(graph.along("ReduceSum", shares, 1), np.int64)
        shares = graph.cast(graph("Equal", numbers, lengths), np.float32)
    elif mode not in ("mean", "mean_sqrt_len_tokens"):
        raise _unsupported(source, f"the pooling {quoted(mode)}")
    total = graph("Max", graph.along("ReduceSum", shares, 1), 1e-9)
    shares = graph("Div", shares, graph("Sqrt", total) if mode == "mean_sqrt_len_tokens" else total)
    return graph("Flatten", graph("MatMul", graph.along("Unsqueeze", shares, 1), vectors))


def _dense(graph: Graph, source: Source, folder: str, settings: dict[str, Any], x: str) -> str:
    if settings.get("use_residual") or not source.has(file := posixpath.join(folder, WEIGHTS)):
        raise _unsupported(source, "a dense layer that is residual, or is not in safetensors")
    product = Layers(graph, Weights([source.fetch(file)])).linear("linear", x)
    return graph(_operator(source, settings.get("activation_function", "Tanh")), product)


def _operator(source: Source, activation: str) -> str:
    if operator := _ACTIVATIONS.get(activation.rpartition(".")[2]):
        return operator
    raise _unsupported(source, f"the activation {quoted(activation)}")


def _kind(module: dict[str, str]) -> str:
    is_the_librarys = module["type"].startswith("sentence_transformers.")
    return module["type"].rpartition(".")[2] if is_the_librarys else module["type"]


def _unsupported(source: Source, what: str) -> ModelError:
    return ModelError(f"{source.name} has {what}, which is not supported. Write its Triton repository by hand.")
