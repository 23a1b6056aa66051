"""Adds models to a repository: all of them or none, and never over what is there."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from eks_gpu.hub.errors import ModelError
from eks_gpu.plan.serving.llm_needs import HUB_CONFIG


def check_room(repository: Path, models: Iterable[str], *, is_llm: bool) -> None:
    if repository.exists() and not repository.is_dir():
        raise ModelError(f"{repository} is a file. Give --out a folder.")
    if any((repository / file).exists() for file in ("config.pbtxt", HUB_CONFIG, "Pulumi.yaml")):
        raise ModelError(
            f"{repository} is a model's or a project's own folder. Give --out a folder that holds only Triton's models."
        )
    _refuse_taken(repository, models)
    if any(repository.glob("*/*/model.onnx" if is_llm else "*/*/model.json")):
        raise ModelError(
            f"{repository} holds {'an ONNX' if is_llm else 'a vLLM'} model, and no image of NVIDIA's serves both ONNX"
            " and vLLM. Give --out another folder."
        )
    if is_llm and models_in(repository):
        raise ModelError(
            f"{repository} holds other models. An LLM takes nearly all of its pod's GPU memory, and needs vLLM's image."
            " Give --out a folder of its own."
        )


def models_in(repository: Path) -> list[str]:
    return sorted(folder.name for folder in repository.glob("[!.]*") if folder.is_dir())


@contextmanager
def draft_in(repository: Path) -> Iterator[Path]:
    """A folder whose models move into the repository if the block ends well."""
    with ExitStack() as undo:
        for folder in reversed([repository, *repository.parents]):
            if not folder.exists():
                folder.mkdir()
                undo.callback(_remove_if_empty, folder)
        # Beside its target, so that the move is a rename. Hidden, so that what a killed run leaves is not uploaded.
        with tempfile.TemporaryDirectory(prefix=".draft-", dir=repository) as draft:
            yield Path(draft)
            models = sorted(Path(draft).iterdir())
            _refuse_taken(repository, (model.name for model in models))
            for model in models:
                undo.callback(shutil.rmtree, model.rename(repository / model.name))
        undo.pop_all()


def write_files(folder: Path, files: dict[str, str]) -> None:
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")


def _refuse_taken(repository: Path, models: Iterable[str]) -> None:
    if taken := [model for model in models if os.path.lexists(repository / model)]:
        raise ModelError(
            f"{repository} already has {', '.join(taken)}, and nothing is overwritten. Give the new model another"
            " --name, or remove the old one first."
        )


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()
