"""Where a language model's pods get its weights."""

import re
import shutil
from pathlib import Path
from typing import Any

from eks_gpu.hub.destination import write_files
from eks_gpu.hub.errors import ModelError
from eks_gpu.hub.llm import LlmRepository, UnsuitableModelError, llm_repository
from eks_gpu.hub.options import Options
from eks_gpu.hub.source import HUB_ID, WEIGHTS, Source
from eks_gpu.plan.serving.llm_needs import HUB_CONFIG, HUB_INDEX
from eks_gpu.plan.serving.local_copy import LOCAL_REPOSITORY
from eks_gpu.plan.serving.vllm_arguments import PLACEHOLDER

_COPIED = (".safetensors", ".json", ".jinja", ".model", ".txt")
_TOKEN = {"HF_TOKEN": "hfToken"}


def write_llm(source: Source, options: Options, draft: Path, name: str) -> tuple[LlmRepository, list[str]]:
    """With notes for the user."""
    notes: list[str] = []
    revision, arguments = source.commit or options.revision, f"{name}/1/model.json"
    if source.commit:
        if not any(file.endswith(".safetensors") for file in source.sizes):
            raise ModelError(f"{source.name} has no safetensors, and loading a pickle runs code. Name one that has.")
        model = source.name
    elif any(map(source.has, source.weight_files)) and not options.hub_id:
        model, revision = f"{LOCAL_REPOSITORY}/{name}/1/weights", None
    elif (
        any(file.endswith((".bin", ".pt", ".gguf")) and "args" not in file for file in source.sizes)
        and not options.hub_id
    ):
        raise ModelError(
            f"The weights in {source.name} are not safetensors, and loading a pickle runs code. Save them with"
            " `save_pretrained`, or name them on the hub with --hub-id."
        )
    else:
        model = options.hub_id or _recorded_id(source.read(HUB_CONFIG)) or PLACEHOLDER
        if model == PLACEHOLDER:
            notes.append(f"The folder has no weights. Replace {PLACEHOLDER} in {arguments} by their Hugging Face id.")
        elif not options.hub_id:
            notes.append(
                f"Pods will download {model}, which {HUB_CONFIG} names. If that is not this model, use --hub-id."
            )
        if not re.fullmatch(r"[0-9a-f]{40}", revision or ""):
            notes.append(f"The weights are not pinned. Set `revision` in {arguments} to a commit, or use --revision.")
    try:
        repository = llm_repository(
            name,
            model=model,
            revision=revision,
            config=source.fetch(HUB_CONFIG).read_text(encoding="utf-8-sig"),
            weights_bytes=_weights_bytes(source),
            context=options.max_tokens,
        )
    except UnsuitableModelError as error:
        raise ModelError(str(error).replace(model, source.name)) from None
    write_files(draft, repository.files)
    if model.startswith("/"):
        _copy_weights(source, draft / name / "1" / "weights")
    if source.needs_token:
        repository.service["secretEnv"] = _TOKEN
        notes.append("Each pod needs a token that may read the model. Run `pulumi config set --secret hfToken`.")
    return repository, notes


def _recorded_id(config: dict[str, Any]) -> str | None:
    name = str(config.get("_name_or_path"))
    return name if "/" in name and HUB_ID.fullmatch(name) else None


def _weights_bytes(source: Source) -> int | None:
    total = source.read(HUB_INDEX).get("metadata", {}).get("total_size")
    return source.sizes.get(WEIGHTS) or (int(total) if total else source.parameter_bytes)


def _copy_weights(source: Source, folder: Path) -> None:
    folder.mkdir()
    for file in {*source.weight_files, *(file for file in source.sizes if file.endswith(_COPIED))}:
        if "/" not in file:
            shutil.copyfile(source.fetch(file), folder / file)
