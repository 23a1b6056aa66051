"""`eks-gpu add-model`: from a Hugging Face model to a Triton repository and its entry in a stack file."""

import json
import os
import re
import signal
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any

import typer
import yaml

from eks_gpu.cli.output import CommandError, print_error, wrapped
from eks_gpu.core.findings import RefusedError
from eks_gpu.core.terminal import printable
from eks_gpu.hub.add import Added, add
from eks_gpu.hub.errors import ModelError
from eks_gpu.hub.options import Options, Task
from eks_gpu.hub.source import HUB_ID
from eks_gpu.plan.pools.advice import Suggestion, suggest
from eks_gpu.plan.serving.sizing import UnsizedError, need_of, read_folder
from eks_gpu.stackfile.project import ProjectError, find_project


def _shaped(pattern: re.Pattern[str], advice: str) -> Callable[[str | None], str | None]:
    def check(value: str | None) -> str | None:
        if value is not None and not pattern.fullmatch(value):
            raise typer.BadParameter(advice)
        return value

    return check


_model_name = _shaped(re.compile(r"[A-Za-z0-9][\w.-]{0,99}", re.ASCII), "Use letters, digits, dots and hyphens.")
_hub_id = _shaped(HUB_ID, "Write it as owner/model.")


def add_model(
    model: Annotated[str, typer.Argument(metavar="ID or FOLDER", help="A Hugging Face id, or a model's folder.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The Triton repository to make, or to add the model to.")],
    name: Annotated[
        str | None, typer.Option("--name", metavar="NAME", callback=_model_name, help="What clients call the model.")
    ] = None,
    task: Annotated[
        Task | None, typer.Option(case_sensitive=False, help="Default: what the model's files say.")
    ] = None,
    revision: Annotated[
        str | None, typer.Option(metavar="REF", help="A branch, tag or commit. Default: the newest commit.")
    ] = None,
    max_tokens: Annotated[
        int | None, typer.Option(metavar="N", min=1, max=2**24, help="The longest text, or an LLM's context.")
    ] = None,
    half: Annotated[bool, typer.Option("--fp16", help="Compute in 16 bits: half the memory, and less exact.")] = False,
    for_tensorrt: Annotated[
        bool, typer.Option("--tensorrt", help="Write a graph of fixed shapes, and have the service build engines.")
    ] = False,
    hub_id: Annotated[
        str | None, typer.Option(metavar="ID", callback=_hub_id, help="For an LLM's folder: where its weights are.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the service and the advised pool as JSON.")] = False,
) -> None:
    """Write a Triton repository for a Hugging Face model, and print its entry for a stack file.

    The model is pinned to one commit, and none of its own code runs. Use the same --out again to serve several models
    from one pod; an LLM needs a folder of its own. Keep weights in Git LFS, or copy the folder to S3.

    An embedder takes `text` and gives `embedding`, as SentenceTransformer.encode does. A reranker takes `query` and
    `text` and gives `score`, as CrossEncoder.predict does. A classifier takes `text` and gives `label`, its `score`,
    and all `scores` in the order of labels.txt. Each input has the shape [n, 1], for up to 32 texts. A text is cut off
    at the model's own limit or at 512 tokens, unless you give --max-tokens.

    BERT, DistilBERT, RoBERTa, XLM-RoBERTa, CamemBERT and MPNet are converted from their safetensors. Any other text
    model needs an ONNX file of its own. The instance counts suit a quarter of a GPU. On a whole GPU with 6 CPUs, raise
    `count` to 4 in the tokenizer's config.pbtxt and to 2 in the model's.

    With --tensorrt every text runs at the full length, so choose --max-tokens to suit your texts. A classifier then
    has no `label`: ask for `scores` with Triton's `classification` parameter.

    Whisper takes `audio`, of the shape [1], and gives `text`. Send up to 405 seconds of WAV, FLAC, MP3, Ogg, M4A, AAC,
    WebM or AIFF, in base64 or as binary data. The optional `language` takes a code such as de, and is otherwise
    detected. Decoding is greedy, with no timestamps, and always on ONNX Runtime.

    For an LLM, each pod downloads the weights. A folder that holds only config.json is enough, with --hub-id and
    --revision. Without --hub-id, a folder's safetensors are copied into the repository.
    """
    print_error(f"Adding {model} to {out}")
    on_termination = signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the draft is removed
    try:
        added = add(model, out, Options(name, task, revision, hub_id, max_tokens, half, for_tensorrt))
    except ModelError as error:
        raise CommandError(str(error)) from None
    finally:
        signal.signal(signal.SIGTERM, on_termination)
    service = {"models": _as_in_a_stack_file(out), **added.service}
    suggestion = added.suggestion or _cheapest_pool(out)
    if as_json:
        facts = {"model": added.name, "task": added.task, "revision": added.source.commit, "notes": added.notes}
        print(json.dumps({"service": service, "pool": suggestion and _pool(suggestion), **facts}))
    else:
        print("\n\n".join(_sections(added, service, suggestion)))


def _as_in_a_stack_file(out: Path) -> str:
    folder = Path(os.path.abspath(out))  # noqa: PTH100 (a link within the project stays within it)
    try:
        root = find_project().root
    except ProjectError:
        return out.as_posix()
    return (folder.relative_to(root) if folder.is_relative_to(root) else folder).as_posix()


def _cheapest_pool(out: Path) -> Suggestion | None:
    """For the whole repository, since one pod serves all of it."""
    try:
        return next(iter(suggest(need_of(read_folder(out)))), None)
    except (RefusedError, UnsizedError) as error:
        print_error(f"The model is added, but no pool can be advised for the repository:\n{error}")
        return None


def _pool(suggestion: Suggestion) -> dict[str, Any]:
    """The spare node runs only during an update, which would otherwise leave nothing serving."""
    return suggestion.pool | {"nodes": {"min": 0, "max": suggestion.nodes + 1}}


def _sections(added: Added, service: dict[str, Any], suggestion: Suggestion | None) -> Iterator[str]:
    commit = f" at commit {added.source.commit}" if added.source.commit else ""
    lines = [f"Wrote {added.name}, for {added.task}, from {added.source.name}{commit}."]
    if added.inputs:
        sent, got = (", ".join(t.name for t in each if not t.optional) for each in (added.inputs, added.outputs))
        lines.append(f"Send {sent} to /v2/models/{added.name}/infer, and get {got}.")
    yield wrapped("\n".join([*lines, *added.notes]), indent="")
    if suggestion:
        yield wrapped(
            f"The cheapest pool that holds one replica costs ${suggestion.monthly_usd:,.0f} a month. A budget"
            " also counts the spare node for updates. Once it runs,"
            " `eks-gpu bench` tells how many replicas your load needs.",
            indent="",
        )
    key = re.sub(r"^[^a-z]+", "", re.sub(r"[^a-z0-9]+", "-", added.name.lower()))[:24].rstrip("-") or "model"
    pools = _block("gpuPools", key, _pool(suggestion)) if suggestion else []
    yield "If the file has these keys already, add the entries to them.\nTo paste under `config:` in a stack file:"
    yield printable("\n".join([*pools, *_block("triton", key, {"pool": key, **service})]))


def _block(section: str, name: str, entry: dict[str, Any]) -> list[str]:
    text = yaml.safe_dump({f"eks-gpu:{section}": {name: entry}}, sort_keys=False, allow_unicode=True, width=2**16)
    return [f"  {line}" for line in text.splitlines()]
