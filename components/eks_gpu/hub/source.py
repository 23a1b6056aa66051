"""Where a model's files come from: one commit on the Hugging Face hub, or a folder."""

import json
import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from eks_gpu.core.spelling import quoted
from eks_gpu.hub.errors import ModelError, require_extra
from eks_gpu.hub.progress import say
from eks_gpu.plan.serving.llm_needs import HUB_CONFIG, HUB_INDEX

WEIGHTS = "model.safetensors"
HUB_ID = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*", re.ASCII)

_SIGN_IN = "run `hf auth login` or set HF_TOKEN"


@dataclass(frozen=True)
class Source:
    name: str  # the id on the hub, or the folder as the user wrote it
    sizes: Mapping[str, int | None]  # of every file, by its path
    download: Callable[[str], Path]
    commit: str | None = None  # None for a folder
    needs_token: bool = False
    parameter_bytes: int | None = None

    def has(self, file: str) -> bool:
        return file in self.sizes

    def fetch(self, file: str) -> Path:
        """Only a listed file, so a path that the model's own files name cannot lead elsewhere."""
        if not self.has(file):
            raise ModelError(f"{self.name} has no {quoted(file)}, which it needs. Check that the model is complete.")
        return self.download(file)

    def read(self, file: str, kind: type = dict) -> Any:
        """JSON. A file that is absent reads as empty."""
        if not self.has(file):
            return kind()
        try:
            value = json.loads(self.fetch(file).read_bytes())
        except (ValueError, RecursionError) as error:
            raise ModelError(f"{file} of {self.name} is not JSON ({error}). Save or download it again.") from None
        if not isinstance(value, kind):
            raise ModelError(f"{file} of {self.name} is not what Hugging Face's libraries write. Save the model again.")
        return value

    @property
    def weight_files(self) -> list[str]:
        """Safetensors alone: loading a pickle runs code."""
        if self.has(WEIGHTS):
            return [WEIGHTS]
        return sorted(set(map(str, self.read(HUB_INDEX).get("weight_map", {}).values())))


def open_source(model: str, revision: str | None) -> Source:
    folder = Path(os.path.expanduser(model))  # noqa: PTH111 (Path raises for an unknown user)
    if folder.is_dir():
        files = (path for pattern in ("*", "*/*") for path in folder.glob(pattern) if path.is_file())
        source = Source(
            model, {path.relative_to(folder).as_posix(): path.stat().st_size for path in files}, folder.joinpath
        )
    elif folder.exists():
        raise ModelError(f"{model} is a file. Name the model's folder, which holds its {HUB_CONFIG}.")
    elif HUB_ID.fullmatch(hub_id := model.removeprefix("https://huggingface.co/").rstrip("/")):
        source = _on_the_hub(hub_id, revision)
    else:
        raise ModelError(
            f"{quoted(model)} is neither a folder nor a Hugging Face id such as sentence-transformers/all-MiniLM-L6-v2."
        )
    if not source.has(HUB_CONFIG):
        raise ModelError(
            f"{source.name} has no {HUB_CONFIG}, so it is not in the format of the transformers library."
            " Name a model that `save_pretrained` wrote, or write the Triton repository by hand."
        )
    return source


def _on_the_hub(hub_id: str, revision: str | None) -> Source:
    require_extra("huggingface_hub")
    import huggingface_hub

    with _explained(hub_id, revision):
        info = huggingface_hub.model_info(hub_id, revision=revision, files_metadata=True, timeout=60)

    @cache
    def download(file: str) -> Path:
        say(f"Fetching {file}")
        with _explained(hub_id, info.sha):
            return Path(huggingface_hub.hf_hub_download(hub_id, file, revision=info.sha))

    counts = info.safetensors.parameters if info.safetensors else {}
    bits = sum(count * int((re.findall(r"\d+", kind) or [8])[0]) for kind, count in counts.items())  # BF16, F8_E4M3
    return Source(
        hub_id,
        {file.rfilename: file.size for file in info.siblings or ()},
        download,
        commit=info.sha,
        needs_token=bool(info.gated or info.private),
        parameter_bytes=bits // 8 or None,
    )


@contextmanager
def _explained(hub_id: str, revision: str | None) -> Iterator[None]:
    from huggingface_hub import errors

    try:
        yield
    except errors.GatedRepoError:
        raise ModelError(
            f"{hub_id} is gated. Accept its terms on its Hugging Face page, then {_SIGN_IN} with that account."
        ) from None
    except errors.RevisionNotFoundError:
        raise ModelError(f"{hub_id} has no revision {quoted(revision)}. Name a branch, a tag or a commit.") from None
    except Exception as error:  # the client passes on its HTTP library's errors, and has changed that library
        status = getattr(getattr(error, "response", None), "status_code", None)
        if isinstance(error, errors.HFValidationError) or status in (401, 403, 404):
            raise ModelError(
                f"There is no folder {hub_id}, and Hugging Face shows you no such model. Check the spelling."
                f" If the model is private, {_SIGN_IN}."
            ) from None
        reason = (str(error).strip() or type(error).__name__).splitlines()[0].rstrip(".")
        raise ModelError(
            f"Could not get {hub_id} from Hugging Face: {reason}. Check the network and the disk, then try again,"
            " or name a folder that holds the model."
        ) from None
