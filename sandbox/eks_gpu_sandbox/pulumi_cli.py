"""`pulumi` as the sandbox's commands find it: the real CLI, pointed at the sandbox's copy of the project's settings."""

import json
import os
import shlex
import subprocess
import sys
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

from eks_gpu.core.terminal import printable
from eks_gpu.stackfile.project import Project, ProjectError, Stack, find_project
from eks_gpu_sandbox import project_copy
from eks_gpu_sandbox.errors import SandboxError
from eks_gpu_sandbox.locking import write_script
from eks_gpu_sandbox.programs import own_programs, program_path
from eks_gpu_sandbox.real import catalog
from eks_gpu_sandbox.state import Sandbox

_PATH_FLAGS = (
    *("--file", "--out", "--import-file", "--event-log", "--plan", "--save-plan"),
    *("--policy-pack", "--policy-pack-config"),
)
_DEPLOYING = {"up", "update"}
_NEEDING_A_STACK = {*_DEPLOYING, "preview", "pre", "config"}
_ADAPTERS = {
    "aws": "eks_gpu_sandbox.providers.aws.provider",
    "kubernetes": "eks_gpu_sandbox.providers.kubernetes.provider",
}


def install(sandbox: Sandbox) -> None:
    """Puts `pulumi`, `kubectl` and `helm` on the sandbox's PATH, and the two plugins where Pulumi keeps them."""
    python = [sys.executable, "-P", "-m"]
    _write_script(sandbox.path("bin", "pulumi"), [*python, "eks_gpu_sandbox.pulumi_cli"])
    for tool in ("kubectl", "helm"):
        _write_script(sandbox.path("bin", tool), [str(program_path(tool))])
    plugins = {name: [*python, module] for name, module in _ADAPTERS.items()}
    if catalog.is_real(sandbox, catalog.KUBERNETES_PLUGIN):
        from eks_gpu_sandbox.real import plugin  # slow to import, and this module starts before every `pulumi`

        plugins["kubernetes"] = plugin.command(sandbox)
    for name, command in plugins.items():
        folder = f"resource-{name}-v{version(f'pulumi-{name}')}"
        _write_script(sandbox.path("pulumi", "home", "plugins", folder, f"pulumi-resource-{name}"), command)
    sandbox.path("pulumi", "state").mkdir(exist_ok=True)


def resources(sandbox: Sandbox) -> list[dict[str, Any]]:
    """What Pulumi's state holds of the deployed stack."""
    file = _state_file(sandbox, sandbox.stack.project, sandbox.stack.name)
    checkpoint = json.loads(file.read_bytes())["checkpoint"] if file.exists() else {}
    return list(checkpoint.get("latest", {}).get("resources") or [])


def engine(sandbox: Sandbox) -> Path:
    return Path(str(own_programs()), "pulumi") if catalog.is_real(sandbox, catalog.ENGINE) else program_path("pulumi")


def command_for(sandbox: Sandbox, arguments: Sequence[str]) -> list[str]:
    """Brings the copy and the stand-ins up to date, and gives the real command."""
    pulumi = str(engine(sandbox))
    end = arguments.index("--") if "--" in arguments else len(arguments)
    words, literal = _with_separate_values(arguments[:end]), arguments[end:]
    folder = Path(_take(words, "-C", "--cwd") or ".").resolve()
    if not folder.is_dir():
        raise SandboxError(f"There is no folder {folder}.")
    try:
        project = find_project(folder)
    except ProjectError:
        return [pulumi, *arguments]
    if _take(words, "--config-file"):
        raise SandboxError("The sandbox takes no --config-file. Run `eks-gpu sandbox up FILE`.")
    flags = ["", *words]
    words = [str(folder / word) if flag in _PATH_FLAGS else word for flag, word in zip(flags, words, strict=False)]
    name = _take(words, "-s", "--stack")
    action = next((word for word in words if not word.startswith("-")), "")
    if action in ("package", "install"):  # these are meant to write to the project
        return [pulumi, *arguments]
    command = [pulumi, "--cwd", str(project_copy.refresh(sandbox, project))]
    if action in _NEEDING_A_STACK:
        _prepare(sandbox, project, name and name.rpartition("/")[2], action, command)
    if action == "config" and {"set", "set-all", "rm", "rm-all"} & set(words):
        print("This changes the sandbox's copy of the stack file, until you next edit your own.", file=sys.stderr)
    return [*command, *words, *(["--stack", name] if name else []), *literal]


def _prepare(sandbox: Sandbox, project: Project, name: str | None, action: str, pulumi: list[str]) -> None:
    deployed, known = sandbox.stack, project.stacks()
    is_platform = project.root.resolve() == deployed.project.root.resolve()
    if is_platform and action in _DEPLOYING and name not in (None, deployed.name):
        raise SandboxError(f"This sandbox's one cluster is {deployed.name}'s. Run `eks-gpu sandbox up {name}`.")
    usual = next(iter(known)) if len(known) == 1 and not is_platform else deployed.name
    is_first = not any(_state_file(sandbox, project, usual).parent.glob("*.json"))
    name = name or (usual if is_first else None)
    if name and name in (*known, usual) and not _state_file(sandbox, project, name).exists():
        init = [*pulumi, "stack", "init", name, *([] if is_first else ["--no-select"])]
        result = subprocess.run(init, capture_output=True, text=True, env=sandbox.environment(), check=False)
        if result.returncode:
            raise SandboxError(f"pulumi could not make the stack {name}: {result.stderr.strip()}")
    if is_platform:
        _stand_in(sandbox, deployed)


def _stand_in(sandbox: Sandbox, stack: Stack) -> None:
    copy = project_copy.copy_of(sandbox, stack)
    text = copy.read_text(errors="replace")
    if sandbox.recall("stood-in-for") != text:
        from eks_gpu_sandbox import stand_ins  # slow to import, and seldom needed

        stand_ins.provide(sandbox, Stack(stack.name, copy, stack.project))
        sandbox.remember("stood-in-for", text)


def _state_file(sandbox: Sandbox, project: Project, stack: str) -> Path:
    return sandbox.folder / "pulumi" / "state" / ".pulumi" / "stacks" / project.name / f"{stack}.json"


def _with_separate_values(arguments: Sequence[str]) -> list[str]:
    words = []
    for word in arguments:
        flag, equals, value = word.partition("=")
        if equals and flag in ("-C", "--cwd", "-s", "--stack", "--config-file", *_PATH_FLAGS):
            words += [flag, value]
        elif word[:2] in ("-C", "-s") and word[2:]:
            words += [word[:2], word[2:]]
        else:
            words.append(word)
    return words


def _take(words: list[str], *flags: str) -> str | None:
    """Removes a flag and returns its value."""
    for at, word in enumerate(words[:-1]):
        if word in flags:
            del words[at]
            return words.pop(at)
    return None


def _write_script(path: Path, command: Sequence[str]) -> None:
    write_script(path, f'exec {shlex.join(command)} "$@"')


def main() -> None:
    sandbox = Sandbox.current()
    try:
        command = command_for(sandbox, sys.argv[1:])
    except (SandboxError, ProjectError, OSError) as error:
        sys.exit(printable(str(error)))
    os.environ.setdefault("GOGC", "400")  # the engine is short-lived, and mostly makes copies of the state
    os.execv(command[0], command)


if __name__ == "__main__":
    main()
