"""The files of a new project: this repository's own, under the project's name."""

import re
from pathlib import Path

import yaml

import eks_gpu
from eks_gpu.cli.output import CommandError
from eks_gpu.observability.alerts import RUNBOOK

_COPIED = (
    "Pulumi.yaml",
    "infra",
    "policies/__main__.py",
    "policies/PulumiPolicy.yaml",
    "policies/policy-config.json",
    *(f".github/workflows/{name}.yml" for name in ("check", "deploy", "deploy-stack", "preview", "pulumi")),
    "models/example",
    RUNBOOK,
)
_STACKS, _PLATFORMS = "stacks", "examples/platforms"
_INFERENCE_SERVICE = "examples/kserve/inference-service.yaml"
# What a platform's users need beside its stack file.
_COMPANIONS = {
    "research": ("examples/training", _INFERENCE_SERVICE),
    "large-model": ("examples/efa-image",),
}
# pyproject.toml puts the same paths into the wheel.
PACKAGED = (*_COPIED, _STACKS, _PLATFORMS, *(path for paths in _COMPANIONS.values() for path in paths))

_IN_THE_WHEEL = "eks_gpu_template"
_SECRET_LINE = re.compile(r"^(  )eks-gpu:(\w+: \{secure:)", re.MULTILINE)


def checkout() -> Path | None:
    """Where the files come from after an editable install."""
    return None if _root().name == _IN_THE_WHEEL else _root()


def examples() -> list[str]:
    return sorted(file.name.split(".")[1] for file in (_root() / _PLATFORMS).glob("Pulumi.*.yaml"))


def template_files(project: str, example: str | None) -> dict[str, bytes]:
    files = _read(*_COPIED)
    name_line = yaml.safe_dump({"name": project}, width=200).rstrip()  # a name such as 2027 needs quotes
    files["Pulumi.yaml"] = re.sub(rb"(?m)^name: .*", name_line.encode(), files["Pulumi.yaml"], count=1)
    if example is None:
        return files | _read(_STACKS)
    (text,) = (content.decode() for content in _read(f"{_PLATFORMS}/Pulumi.{example}.yaml").values())
    # The workflows deploy stacks that are named after their environments.
    stack = yaml.safe_load(text)["config"]["eks-gpu:environment"]
    # `pulumi config set --secret KEY` writes under the project's name, and must overwrite the placeholder.
    text = _SECRET_LINE.sub(rf"\g<1>{project}:\2", text)
    return files | {f"{_STACKS}/Pulumi.{stack}.yaml": text.encode()} | _companions(example)


def _companions(example: str) -> dict[str, bytes]:
    files = _read(*_COMPANIONS.get(example, ()))
    if example == "research":  # the file is written for the team and pool of examples/kserve
        files[_INFERENCE_SERVICE] = files[_INFERENCE_SERVICE].replace(b"search", b"vision").replace(b"a100", b"serve")
    return files


def _root() -> Path:
    packages = Path(eks_gpu.__file__).parents[1]
    return packages / _IN_THE_WHEEL if (packages / _IN_THE_WHEEL).is_dir() else packages.parent


def _read(*names: str) -> dict[str, bytes]:
    root, files = _root(), []
    for path in (root / name for name in names):
        if not path.exists():
            raise CommandError(f"This installation of eks-gpu lacks {path}. Install it again.")
        files += sorted(path.rglob("*")) if path.is_dir() else [path]
    found = (file.relative_to(root) for file in files if file.is_file())
    return {name.as_posix(): (root / name).read_bytes() for name in found if "__pycache__" not in name.parts}
