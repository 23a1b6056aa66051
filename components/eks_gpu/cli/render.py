"""`eks-gpu render`: what a stack would deploy, as files."""

import json
from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from eks_gpu.cli.output import CommandError, counted, print_error
from eks_gpu.cli.stacks import StackArgument, accepted
from eks_gpu.core.credentials import find_credentials
from eks_gpu.core.terminal import printable
from eks_gpu.offline import Rehearsal, RehearsalError, rehearse
from eks_gpu.offline.files import FOLDERS, rendered_files
from eks_gpu.stackfile.project import find_stack

_WRITTEN = ".rendered.json"


def render(
    stack: StackArgument, out: Annotated[Path, typer.Option(metavar="DIR", help="The folder to write to.")]
) -> None:
    """Write a stack's Helm values, manifests, dashboards and resources, with no cloud.

    The files are for review. The GPU Operator's values leave `spec.mig` null so that MPS and MIG pools can share a
    cluster. Server-side apply refuses that, so they may not install as they are with Helm 4 or Argo CD.
    """
    found = find_stack(stack)
    plan, config = accepted(found)
    try:
        rehearsal = rehearse(found, plan.spec, config)
    except RehearsalError as error:
        raise CommandError(str(error)) from None
    files = rendered_files(rehearsal, plan.pools.values(), plan.spec.registry.mirror)
    try:
        _write(out, files)
    except OSError as error:
        raise CommandError(f"Cannot write {error.filename}: {error.strerror}. Give --out a folder of yours.") from None
    per_folder = Counter(path.partition("/")[0] for path in files)
    print(printable(f"Wrote {out}/resources.json: {counted(len(rehearsal.resources), 'resource')}"))
    for folder in FOLDERS:
        print(printable(f"Wrote {out}/{folder}: {counted(per_folder[folder], 'file')}"))
    print("IDs, ARNs and zone IDs are stand-ins. Pulumi's secrets are masked, and so is text that looks like one.")
    _tell_of_plain_secrets(rehearsal)


def _tell_of_plain_secrets(rehearsal: Rehearsal) -> None:
    """Once for each, though a tag is on many resources."""
    places: dict[str, str] = {}
    for resource in rehearsal.resources:
        for found in find_credentials(resource.inputs):
            places.setdefault(found.text, f"{resource.name}: {'.'.join(found.path)} looks like {found.kind}")
    for place in dict.fromkeys(places.values()):
        print_error(f"{place} in plain text. It is masked here, but `pulumi up` would show it.")


def _write(out: Path, files: dict[str, str]) -> None:
    """Removes what an earlier run wrote and this one does not, and nothing else."""
    for folder in FOLDERS:
        (out / folder).mkdir(parents=True, exist_ok=True)
    try:
        earlier = set(json.loads((out / _WRITTEN).read_text()))
    except (FileNotFoundError, ValueError, TypeError):
        earlier = set()
    for file in (file for folder in FOLDERS for file in (out / folder).iterdir()):
        if file.relative_to(out).as_posix() in earlier - files.keys():
            file.unlink()
    for path, text in files.items():
        (out / path).write_text(text, encoding="utf-8")
    (out / _WRITTEN).write_text(json.dumps(sorted(files)))
