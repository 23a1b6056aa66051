"""`eks-gpu sandbox`: deploy a stack to a local rehearsal cloud."""

import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from eks_gpu.cli.output import CommandError, print_error
from eks_gpu.core.terminal import printable
from eks_gpu.stackfile.project import find_project, find_stack
from eks_gpu_sandbox.errors import SandboxError
from eks_gpu_sandbox.programs import require_supported_platform
from eks_gpu_sandbox.state import FOLDER_VARIABLE, Sandbox

app = typer.Typer(no_args_is_help=True, help="Deploy a stack to a local rehearsal cloud. Nothing reaches AWS.")

# Each command imports the rest when it runs: that needs the `sandbox` extra, and `run` must start at once.
_EXTRA = ("moto", "msgpack", "psutil", "rattler")
_INTERRUPTED = 130


@app.command()
def up(
    stack: Annotated[str, typer.Argument(metavar="[STACK|FILE]", help="A stack's name, or its file.")] = "sandbox",
    fetch_charts: Annotated[
        bool, typer.Option("--fetch-charts", help="Download the Helm charts, to render and check each release.")
    ] = False,
    empty: Annotated[bool, typer.Option("--empty", help="Deploy nothing, and leave that to another program.")] = False,
) -> None:
    """Start the sandbox, run `pulumi up`, and send Triton a request.

    Run it again to deploy an edit. For another stack, it starts afresh.

    EKS_GPU_CHARTS names a folder that holds each chart at its pinned version, as CHART/ or CHART-VERSION.tgz.

    EKS_GPU_UPSTREAM names a folder with real CRDs in crds/, for charts that are not at hand. Otherwise their CRDs
    accept any field.

    EKS_GPU_PROGRAMS names a folder of upstream's own programs, which run in place of their stand-ins. They need
    EKS_GPU_CHARTS, and bubblewrap with unprivileged user namespaces. Their logs are in .sandbox/logs/pods.

    EKS_GPU_SANDBOX_TRITONS is the most real Triton servers to run: 4 by default, and 2 for one service. Other pods are
    simulated.

    EKS_GPU_SANDBOX_DIR holds the state and logs, in place of .sandbox. Each folder is a sandbox of its own.
    """
    with _plain_errors():
        from eks_gpu.cli.stacks import accepted

        found = find_stack(stack)
        plan, _ = accepted(found)
        sandbox = _sandbox(found.project.root)
        from eks_gpu_sandbox import lifecycle

        find_project(found.project.root)  # a lone stack file has no program to run
        for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(stop, _interrupt)
        try:
            lifecycle.up(sandbox, found, plan.spec, fetch_charts=fetch_charts, empty=empty, say=_say)
            if empty:
                _say("The sandbox is empty. Deploy with `eks-gpu sandbox run -- pulumi -C FOLDER up`.")
                return
            _show(sandbox, wait=90)
            if not Path.cwd().is_relative_to(found.project.root.resolve()):
                _say(f"\nRun those commands in {found.project.root}.")
        except lifecycle.GaveUpWaitingError as error:
            print_error(str(error))
            raise typer.Exit(_INTERRUPTED) from None
        except KeyboardInterrupt:
            lifecycle.abandon(sandbox)
            print_error("Interrupted. Nothing is left running.")
            raise typer.Exit(_INTERRUPTED) from None


@app.command()
def status() -> None:
    """Show what the sandbox holds, and what is real in it."""
    with _plain_errors():
        from eks_gpu_sandbox import lifecycle

        sandbox = _sandbox()
        lifecycle.require_healthy(sandbox)
        _show(sandbox, wait=0)


@app.command(context_settings={"allow_interspersed_args": False})
def run(
    command: Annotated[list[str], typer.Argument(metavar="-- COMMAND...", help="Such as: kubectl get nodes")],
) -> None:
    """Run a command with the sandbox's Pulumi state, kubeconfig and AWS endpoint."""
    with _plain_errors():
        from eks_gpu_sandbox import processes

        sandbox = _sandbox()
        processes.require_any(sandbox)
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and the command would inherit that
        try:
            os.execvpe(command[0], command, sandbox.command_environment())
        except (OSError, ValueError) as error:
            raise SandboxError(
                f"Cannot run {command[0]!r}: {error}. The sandbox has pulumi, kubectl and helm."
            ) from None


@app.command()
def down() -> None:
    """Stop the sandbox and delete its state. Fetched programs stay in the cache."""
    with _plain_errors():
        from eks_gpu_sandbox import lifecycle

        _say("The sandbox is down." if lifecycle.down(_sandbox()) else "No sandbox is running.")


def _sandbox(root: Path | None = None) -> Sandbox:
    return Sandbox.of_project(root or (Path.cwd() if os.environ.get(FOLDER_VARIABLE) else find_project().root))


def _show(sandbox: Sandbox, *, wait: float) -> None:
    from eks_gpu_sandbox import report

    _say(report.describe(sandbox, wait=wait))


def _say(text: str) -> None:
    print(printable(text), flush=True)


def _interrupt(*_: object) -> None:
    for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop, signal.SIG_IGN)  # a second Ctrl-C must not cut the clean-up short
    raise KeyboardInterrupt


@contextmanager
def _plain_errors() -> Iterator[None]:
    try:
        require_supported_platform()
        if missing := [name for name in _EXTRA if find_spec(name) is None]:
            raise SandboxError(
                f"The sandbox needs {', '.join(missing)}. Install eks-gpu again with its `sandbox` extra, as in"
                " `pip install '.[sandbox]'`."
            )
        yield
    except SandboxError as error:
        raise CommandError(str(error)) from None
