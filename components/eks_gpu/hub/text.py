"""Embedding, reranking and classification: an ensemble of a tokenizer and an ONNX model."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from eks_gpu.hub import batch_memory, library_files, tuning
from eks_gpu.hub.configs import Step, Tensor
from eks_gpu.hub.destination import write_files
from eks_gpu.hub.errors import ModelError
from eks_gpu.hub.graphs import encoders, heads, published
from eks_gpu.hub.graphs.graph import Graph, graph_in
from eks_gpu.hub.graphs.layers import Layers, Weights
from eks_gpu.hub.options import Options, Task
from eks_gpu.hub.python_steps import tokenizer_library, write_python_step
from eks_gpu.hub.source import Source
from eks_gpu.plan.serving.llm_needs import HUB_CONFIG

# Attention's memory grows with the square of the length, and the longest text of a batch sets that for all.
_USUAL_TOKENS = 512
_TRANSFORMER_SETTINGS = "sentence_bert_config.json"


def write_steps(source: Source, task: Task, options: Options, draft: Path, names: list[str]) -> list[Step]:
    tokenizer_name, model_name = names
    own_onnx = _own_onnx(source, options)
    config, tokenizer = library_files.load(source, "AutoConfig", "AutoTokenizer")
    if task is not Task.EMBEDDING and source.has(heads.MODULES) and (kinds := heads.modules_of(source)):
        raise ModelError(f"{source.name} ends in the module {kinds[-1][0]}, which is not supported for {task}.")
    if task is Task.RERANKING and config.num_labels != 1:
        raise ModelError(f"A reranker gives one score, and {source.name} gives {config.num_labels}. Drop --task.")
    texts = [Tensor(name, "STRING", (1,)) for name in (("query", "text") if task is Task.RERANKING else ("text",))]
    length = _max_tokens(source, config, tokenizer, options.max_tokens)
    has_segments = any(tokenizer(*["a"] * len(texts)).get("token_type_ids", ()))
    tensors = [Tensor(name, "INT32", (length,)) for name in ("tokens", *["segments"] * has_segments)]

    with graph_in(draft / model_name / "1", half=options.half) as graph:
        if own_onnx:
            own_onnx.prepare(graph)
        tokens = _tokens(graph, tokenizer.pad_token_id or 0, has_segments, options.for_tensorrt)
        if own_onnx:
            result = own_onnx.run(graph, tokens, published.VECTORS if task is Task.EMBEDDING else published.LOGITS)
        else:
            result = _from_weights(graph, source, config, task, tokens)
        graph.float_type = np.float32
        if task is Task.EMBEDDING:
            outputs = heads.embedding(graph, source, result, tokens, config.hidden_size)
        elif task is Task.RERANKING:
            outputs = heads.relevance(graph, source, result)
        else:
            outputs = heads.classes(graph, config, result, named=not options.for_tensorrt)
            write_files(draft / model_name, {heads.LABELS_FILE: "\n".join(heads.labels_of(config)) + "\n"})
        graph.save(tensors, outputs)

    _write_tokenizer(draft / tokenizer_name / "1", source, tokenizer, length)
    work_gib = batch_memory.of_text(config, tuning.TEXT_MODEL.max_batch_size, length, half=options.half)
    parameters = {"max_sequence_length": length, batch_memory.PARAMETER: work_gib}
    return [
        Step(tokenizer_name, "python", texts, tensors, tuning.TOKENIZER),
        Step(model_name, "onnxruntime", tensors, outputs, tuning.TEXT_MODEL, parameters),
    ]


def _own_onnx(source: Source, options: Options) -> published.Published | None:
    """None if the graph can be built from the weights."""
    config = source.read(HUB_CONFIG)
    if encoders.can_build(config) and source.weight_files:
        return None
    if file := next(filter(source.has, published.FILES), None):
        if options.half:
            raise ModelError(f"{source.name} is served from its own {file}, whose precision is kept. Drop --fp16.")
        return published.Published(source, file)
    if encoders.can_build(config):
        raise ModelError(
            f"{source.name} has no safetensors or ONNX file, and other weights are not read, since loading a pickle"
            " runs code. If you trust the model, load it with transformers, `save_pretrained` it, and add that folder."
        )
    raise ModelError(
        f"{source.name} has no ONNX file, and weights are converted only for plain {', '.join(encoders.FAMILIES)}"
        f" models. {published.EXPORT_ADVICE}"
    )


def _max_tokens(source: Source, config: Any, tokenizer: Any, wanted: int | None) -> int:
    most: int = getattr(config, "max_position_embeddings", None) or tokenizer.model_max_length
    if (family := encoders.FAMILIES.get(config.model_type)) and family.counts_from_padding:
        most -= config.pad_token_id + 1
    least = tokenizer.num_special_tokens_to_add(pair=True) + 2
    if wanted and not least <= wanted <= most:
        raise ModelError(f"{source.name} reads {least} to {most} tokens. Give --max-tokens a number in that range.")
    own: int = source.read(_TRANSFORMER_SETTINGS).get("max_seq_length") or tokenizer.model_max_length
    return wanted or min(own, most, _USUAL_TOKENS)


def _tokens(graph: Graph, pad_id: int, has_segments: bool, fixed_length: bool) -> encoders.Tokens:
    """The graph's inputs, less the columns that are padding in every row.

    Padding comes as -1 and not as a mask, since each tensor between two steps costs throughput.
    """
    ids = graph.cast("tokens", np.int64)
    segments = graph.cast("segments", np.int64) if has_segments else graph("Mul", ids, 0)
    if not fixed_length:
        lengths = graph.along("ReduceSum", graph.cast(graph("Greater", ids, -1), np.float32), 1, keepdims=0)
        longest = graph.cast(graph("ReduceMax", lengths), np.int64)
        ids, segments = (graph("Slice", tensor, [0], longest, [1]) for tensor in (ids, segments))
    is_text = graph("Greater", ids, -1)
    positions = graph("Range", 0, graph("Gather", graph("Shape", ids), 1), 1)
    return encoders.Tokens(graph("Where", is_text, ids, pad_id), graph.cast(is_text, np.int64), segments, positions)


def _from_weights(graph: Graph, source: Source, config: Any, task: Task, tokens: encoders.Tokens) -> str:
    weights = Weights(map(source.fetch, source.weight_files), encoders.FAMILIES[config.model_type].prefix)
    epsilon = getattr(config, "layer_norm_eps", 1e-12)  # DistilBERT's is fixed
    layers = Layers(graph, weights, config.hidden_size, config.num_attention_heads, epsilon)
    vectors = encoders.encode(layers, config, tokens)
    return graph.cast(vectors if task is Task.EMBEDDING else encoders.classify(layers, config, vectors), np.float32)


def _write_tokenizer(folder: Path, source: Source, tokenizer: Any, length: int) -> None:
    if not hasattr(tokenizer, "backend_tokenizer"):
        raise ModelError(f"The tokenizer of {source.name} exists only as Python. Write its Triton repository by hand.")
    fast = tokenizer.backend_tokenizer
    fast.no_padding()
    fast.enable_truncation(length, direction=tokenizer.truncation_side)
    settings = {
        "prefix": heads.default_prompt(source),
        "lower_case": bool(source.read(_TRANSFORMER_SETTINGS).get("do_lower_case")),
    }
    write_files(folder, {"tokenizer.json": fast.to_str(), "settings.json": json.dumps(settings, indent=2) + "\n"})
    write_python_step(folder, "tokenizer", tokenizer_library())
