"""Tells what a model is for, and adds it to a repository."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from eks_gpu.core.spelling import quoted
from eks_gpu.hub.configs import Tensor, ensemble_files
from eks_gpu.hub.destination import check_room, draft_in, models_in, write_files
from eks_gpu.hub.errors import ModelError, require_extra
from eks_gpu.hub.llm_source import write_llm
from eks_gpu.hub.options import Options, Task
from eks_gpu.hub.source import Source, open_source
from eks_gpu.plan.pools.advice import Suggestion
from eks_gpu.plan.serving.llm_needs import HUB_CONFIG
from eks_gpu.plan.serving.sizing import is_llm

_SHARED = "The folder holds other models too, and one pod serves all. If a service already names it, keep that entry."
_TEXT_TASKS = (Task.EMBEDDING, Task.RERANKING, Task.CLASSIFICATION)
_STEPS = dict.fromkeys(_TEXT_TASKS, ("tokenizer", "onnx")) | {
    Task.SPEECH: ("audio", "onnx", "transcript"),
    Task.LLM: (),
}


@dataclass(frozen=True)
class Added:
    name: str
    task: Task
    source: Source
    inputs: Sequence[Tensor] = ()
    outputs: Sequence[Tensor] = ()
    service: dict[str, Any] = field(default_factory=dict)  # less `pool` and `models`
    suggestion: Suggestion | None = None  # for a language model, whose settings depend on it
    notes: Sequence[str] = ()


def add(model: str, repository: Path, options: Options) -> Added:
    with _explained(model):
        source = open_source(model, options.revision)
        task = task_of(source, options.task)
        _check_options(source, task, options)
        name = options.name or _name_of(source)
        steps = [f"{name}-{step}" for step in _STEPS[task]]
        check_room(repository, [name, *steps], is_llm=task is Task.LLM)
        with draft_in(repository) as draft:
            if task is Task.LLM:
                llm, notes = write_llm(source, options, draft, name)
                return Added(name, task, source, service=llm.service, suggestion=llm.suggestion, notes=notes)
            added = _write_ensemble(source, task, options, draft, name, steps)
            return replace(added, notes=[*added.notes, _SHARED]) if models_in(repository) else added


def task_of(source: Source, wanted: Task | None) -> Task:
    config = source.read(HUB_CONFIG)
    classes = [str(name) for name in config.get("architectures") or ()]
    possible: tuple[Task, ...] = ()
    if config.get("model_type") == "whisper":
        possible = () if any("Classification" in name for name in classes) else (Task.SPEECH,)
    elif any(name.endswith("ForSequenceClassification") for name in classes):
        has_one_score = len(config.get("id2label") or range(config.get("num_labels", 2))) == 1
        possible = (Task.RERANKING, Task.CLASSIFICATION) if has_one_score else (Task.CLASSIFICATION,)
    elif source.has("modules.json"):
        possible = (Task.EMBEDDING,)
    elif is_llm(config):
        possible = (Task.LLM,)
    elif classes and all(name.endswith("Model") for name in classes) and "vocab_size" in config:
        possible = (Task.EMBEDDING,)
    # Any text model has vectors to average, and vLLM knows classes that we do not.
    if wanted in possible or (wanted in (Task.EMBEDDING, Task.LLM) and Task.SPEECH not in possible):
        return wanted
    kind = quoted(classes[0] if classes else config.get("model_type"))
    if not possible:
        raise ModelError(
            f"{source.name} is a {kind}, and the supported models are for embedding, reranking, text classification,"
            " Whisper and text generation. Write its Triton repository by hand. For the mean of a text encoder's"
            " vectors, use `--task embedding`."
        )
    if wanted:
        raise ModelError(f"{source.name} is a {kind}, which is for {possible[0]} and not {wanted}. Drop --task.")
    return possible[0]


def _check_options(source: Source, task: Task, options: Options) -> None:
    is_llm_folder = task is Task.LLM and not source.commit
    for option, given, applies, needs in (
        ("--hub-id", options.hub_id, is_llm_folder, "a language model's folder"),
        ("--revision", options.revision, is_llm_folder or source.commit, "a model on the hub"),
        ("--max-tokens", options.max_tokens, task is not Task.SPEECH, "a model that reads text"),
        ("--fp16", options.half, task is not Task.LLM, "a model that is served as ONNX"),
        ("--tensorrt", options.for_tensorrt, task in _TEXT_TASKS, "embedding, reranking and classification"),
    ):
        if given and not applies:
            raise ModelError(f"{option} is for {needs}, and does not apply to {source.name}. Drop it.")


def _name_of(source: Source) -> str:
    last = source.name.rpartition("/")[2] if source.commit else Path(source.name).resolve().name
    return re.sub(r"[^a-z0-9.]+", "-", last.lower())[:100].strip("-.") or "model"


def _write_ensemble(source: Source, task: Task, options: Options, draft: Path, name: str, names: list[str]) -> Added:
    require_extra("numpy", "onnx", "pip", "safetensors", "tokenizers", "transformers")
    from eks_gpu.hub import speech, text

    if task is Task.SPEECH:
        steps = speech.write_steps(source, options, draft, names)
    else:
        steps = text.write_steps(source, task, options, draft, names)
    origin = {"source": source.name, "revision": source.commit} if source.commit else {}
    write_files(draft, ensemble_files(name, steps, origin))
    length = steps[1].parameters.get("max_sequence_length")
    notes = [f"A text is cut off after {length} tokens."] if length else []
    service = {"optimize": "tensorrt"} if options.for_tensorrt else {}
    return Added(name, task, source, steps[0].inputs, steps[-1].outputs, service, notes=notes)


@contextmanager
def _explained(model: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ModelError(f"Cannot use {error.filename or model}: {error.strerror or error}.") from None
    except (LookupError, TypeError, AttributeError, ValueError, ArithmeticError) as error:
        # Anyone can publish a model, and any value in its files can be absent or of the wrong kind.
        raise ModelError(
            f"The files of {model} are not what Hugging Face's libraries write ({type(error).__name__}: {error})."
            " Save the model again with `save_pretrained`."
        ) from None
