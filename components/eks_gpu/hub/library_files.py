"""A model's settings and tokenizer as the transformers library reads them, with all of its defaults."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from eks_gpu.hub.errors import ModelError
from eks_gpu.hub.source import Source
from eks_gpu.plan.serving.llm_needs import HUB_CONFIG

_VOCABULARIES = ("vocab.txt", "vocab.json", "merges.txt", "sentencepiece.bpe.model", "spiece.model", "spm.model")
_SETTINGS = (
    *(HUB_CONFIG, "generation_config.json", "preprocessor_config.json", "processor_config.json"),
    *("tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json"),
)


def load(source: Source, *classes: str) -> list[Any]:
    """The library sees a folder of data files alone, so it has no code of the model's to run."""
    # Given none, the library makes up a tokenizer that knows no word.
    if not any(map(source.has, ("tokenizer.json", *_VOCABULARIES))):
        raise ModelError(f"{source.name} has no tokenizer. Save that beside the model, with its `save_pretrained`.")
    with tempfile.TemporaryDirectory() as folder:
        for file in filter(source.has, _SETTINGS if source.has("tokenizer.json") else (*_SETTINGS, *_VOCABULARIES)):
            shutil.copyfile(source.fetch(file), Path(folder, file))
        os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")  # it would say that PyTorch is missing
        import transformers

        with _explained(source, folder):
            return [_load(getattr(transformers, name), folder) for name in classes]


def _load(kind: Any, folder: str) -> Any:
    refusal = {"trust_remote_code": False} if kind.__name__.startswith("Auto") else {}
    return kind.from_pretrained(folder, local_files_only=True, **refusal)


@contextmanager
def _explained(source: Source, folder: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the library's errors have no common base class
        reason = (str(error).strip() or type(error).__name__).replace(folder, source.name).splitlines()[0]
        if "trust_remote_code" in str(error):
            reason = "It needs Python code of its own, which is never run. Write its Triton repository by hand."
        raise ModelError(f"The transformers library cannot read {source.name}. {reason}") from None
