"""`eks-gpu init`: starts a project from this repository's own program, stacks, policy pack and workflows."""

import json
import os
import re
import shlex
from importlib.metadata import distribution
from pathlib import Path
from string import Template
from typing import Annotated

import typer

from eks_gpu.cli.output import CommandError
from eks_gpu.cli.project_template import checkout, examples, template_files
from eks_gpu.core.spelling import did_you_mean, nearest
from eks_gpu.core.terminal import printable

_DISTRIBUTION = "eks-gpu[policy,sandbox]"
_GITIGNORE = "__pycache__/\n.venv/\n/.sandbox/\n/rendered/\n"
# Short enough that a cluster's name keeps the stack's name after it.
_MAX_NAME = 40
# A project's name is also its prefix in a stack file, where these belong to Pulumi and its providers.
_TAKEN_NAMES = ("aws", "kubernetes", "pulumi")


def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new or existing folder.")],
    example: Annotated[
        str | None, typer.Option(metavar="NAME", help=f"Start from one whole platform: {', '.join(examples())}.")
    ] = None,
    name: Annotated[
        str | None, typer.Option(metavar="PROJECT", help="Begins its clusters' names. Default: the folder's name.")
    ] = None,
) -> None:
    """Start a project: program, stacks, policy pack, workflows, runbook and an example model. Overwrites nothing."""
    if example is not None and example not in examples():
        hint = did_you_mean(nearest(example, examples()))
        raise typer.BadParameter(printable(f"There is no example {example!r}.{hint} Choose {', '.join(examples())}."))
    project = _project_name(folder, name)
    copied = template_files(project, example)
    source = install_source(distribution("eks-gpu").read_text("direct_url.json"))
    readme = _readme(project, copied)
    written = {"requirements.txt": _requirements(source), "README.md": readme, ".gitignore": _GITIGNORE}
    _refuse_clashes(folder, copied)
    kept = [path for path in written if os.path.lexists(folder / path)]
    _write(folder, files := copied | {path: text.encode() for path, text in written.items() if path not in kept})

    notes = [f"Wrote the project {project} to {folder}, in {len(files)} files."]
    if origin := checkout():
        notes.append(f"They are copies of those in {origin}, with any edits that you made there.")
    if kept:
        notes.append(f"Kept your own {', '.join(kept)}.")
    if source is None:
        notes.append("This copy of eks-gpu does not record where it came from. Put its source in requirements.txt.")
    elif "requirements.txt" in kept:
        notes.append(f"Add this line to requirements.txt:\n  {_DISTRIBUTION} @ {source}")
    elif "file:" in source:
        notes.append("requirements.txt installs eks-gpu from this machine. For CI, change it to a git URL.")
    print(printable("\n".join([*notes, f"Next: cd {shlex.quote(str(folder))} && eks-gpu check"])))


def install_source(direct_url: str | None) -> str | None:
    """The URL that installs this very copy, from the installer's record (PEP 610)."""
    if not direct_url:
        return None
    record = json.loads(direct_url)
    url = str(record["url"])
    if vcs := record.get("vcs_info"):
        url = url.replace("file:///", "file://localhost/", 1)  # pip 23.2 refuses a git URL with no host
        url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
    return f"{url}#subdirectory={record['subdirectory']}" if record.get("subdirectory") else url


def _requirements(source: str | None) -> str:
    warning = "# eks-gpu is not published on a package index: install it by path or git URL, never by its name alone.\n"
    if source is None:
        return f"{warning}# {_DISTRIBUTION} @ git+https://<your copy of the repository>@<commit>\n"
    return f"{warning}{_DISTRIBUTION} @ {source}\n"


def _project_name(folder: Path, given: str | None) -> str:
    words = re.findall(r"[A-Za-z0-9_]+", folder.resolve().name)
    name = "-".join(words).lstrip("_-")[:_MAX_NAME].rstrip("-") if given is None else given
    if re.fullmatch(rf"[A-Za-z0-9][A-Za-z0-9_-]{{0,{_MAX_NAME - 1}}}", name) and name not in _TAKEN_NAMES:
        return name
    raise typer.BadParameter(
        printable(
            f"{folder.resolve().name if given is None else given!r} cannot name the project. Give --name up to"
            f" {_MAX_NAME} letters, digits and hyphens, such as gpu-platform, other than {', '.join(_TAKEN_NAMES)}."
        )
    )


def _readme(project: str, files: dict[str, bytes]) -> str:
    stacks = {path.split(".")[1]: text.decode() for path, text in files.items() if path.startswith("stacks/Pulumi.")}
    stack = "dev" if "dev" in stacks else next(iter(stacks))
    secrets = re.findall(r"(\w+): \{secure:", stacks[stack])
    return Template(Path(__file__).with_name("project_readme.md").read_text(encoding="utf-8")).substitute(
        project=project,
        stack=stack,
        rehearsed="sandbox" if "sandbox" in stacks else stack,
        secrets="".join(f"pulumi config set --secret {key}\n" for key in secrets),
    )


def _write(folder: Path, files: dict[str, bytes]) -> None:
    try:
        for name, content in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            with (folder / name).open("xb") as stream:
                stream.write(content)
    except OSError as error:
        raise CommandError(f"Cannot write {error.filename}: {error.strerror}. Choose another folder.") from None


def _refuse_clashes(folder: Path, files: dict[str, bytes]) -> None:
    clashes = [name for name in files if os.path.lexists(folder / name)]
    parents = {parent for name in files for parent in (folder / name).parents}
    clashes += sorted(str(parent) for parent in parents if os.path.lexists(parent) and not parent.is_dir())
    if clashes:
        listed = ", ".join(clashes[:5]) + (f" and {len(clashes) - 5} more" if clashes[5:] else "")
        raise CommandError(f"Nothing was written, since init would overwrite {listed}. Choose an empty folder.")
