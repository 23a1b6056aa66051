"""Bringing a sandbox up and taking it down."""

import queue
import re
import shutil
import subprocess
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial

import psutil

from eks_gpu.spec.platform import PlatformSpec
from eks_gpu.stackfile.project import Stack
from eks_gpu_sandbox import cloud, processes, programs, pulumi_cli
from eks_gpu_sandbox.errors import SandboxError
from eks_gpu_sandbox.kube import control_plane
from eks_gpu_sandbox.locking import locked
from eks_gpu_sandbox.providers.aws.terraform import PROGRAM, Terraform
from eks_gpu_sandbox.real import catalog
from eks_gpu_sandbox.serving import triton_environment
from eks_gpu_sandbox.simulation import owner, simulator
from eks_gpu_sandbox.state import FOLDER_VARIABLE, Sandbox, source_folders

SERVERS = ("moto", "etcd", "kube-apiserver", "kube-scheduler", "kube-controller-manager", "simulator")

_MARKER = ".eks-gpu-sandbox"  # only a folder that holds this is ever emptied
_DEPLOYMENT = "pulumi"
_PROGRESS_SECONDS = 15
_STEP = re.compile(r"^ [-+~ ]{2} ((?:aws|kubernetes):\S+ \S+) (?:creat|updat|delet)(ing|ed)\b", re.MULTILINE)

Say = Callable[[str], None]


class DeploymentError(SandboxError):
    """`pulumi up` failed, and the sandbox still runs."""


class GaveUpWaitingError(SandboxError):
    """Ctrl-C came while another `up` had the sandbox, which must not be stopped under it."""


def up(
    sandbox: Sandbox,
    stack: Stack,
    spec: PlatformSpec,
    *,
    fetch_charts: bool = False,
    empty: bool = False,
    say: Say = print,
) -> None:
    """Starts what is not running, and deploys the stack. A failed or interrupted start leaves no process."""
    programs.require_supported_platform()
    _claim(sandbox)
    with _turn(sandbox, say):
        try:
            needs_triton = spec.triton and not triton_environment.unsupported_reason()
            wait_for_triton = _in_background([triton_environment.prepare] if needs_triton else [])
            programs.fetch(name for name in programs.PROGRAMS if name != "actionlint")
            start(sandbox, stack, spec, say=say)
            wait_for_triton()
            sandbox.remember("fetch-charts", fetch_charts)
            sandbox.remember("sources", source_folders())
            if empty:
                return
            say(f"Running pulumi up on stack {stack.name} (log: {processes.log_path(sandbox, _DEPLOYMENT)})")
            _deploy(sandbox, stack, say)
        except DeploymentError:
            raise
        except BaseException:
            abandon(sandbox)
            raise


@contextmanager
def _turn(sandbox: Sandbox, say: Say) -> Iterator[None]:
    waiting = f"Waiting for another `eks-gpu sandbox up` to finish (log: {sandbox.folder / 'logs' / _DEPLOYMENT}.log)"
    with ExitStack() as held:
        try:
            held.enter_context(locked(sandbox.folder / _MARKER, on_wait=partial(say, waiting)))
        except KeyboardInterrupt:
            raise GaveUpWaitingError("Interrupted. The other `eks-gpu sandbox up` goes on.") from None
        yield


def start(sandbox: Sandbox, stack: Stack, spec: PlatformSpec, *, say: Say = print) -> None:
    """An empty account and cluster, unless this stack's are running already."""
    from eks_gpu_sandbox import stand_ins  # slow to import, and no other command needs it

    obstacles = catalog.survey()
    facts = {
        "stack": [stack.name, str(stack.file), str(stack.project.root)],
        "region": spec.region,
        "account": stand_ins.account_for(spec),
        "real": [part for part, obstacle in obstacles.items() if obstacle is None],
    }
    if is_up(sandbox) and all(sandbox.recall(key) == value for key, value in facts.items()):
        return
    if any(processes.is_running(sandbox, name) for name in processes.names(sandbox)):
        say("Taking down the earlier sandbox")
    _claim(sandbox)
    processes.stop_all(sandbox)
    _empty(sandbox)
    for key, value in facts.items():
        sandbox.remember(key, value)
    sandbox.remember("prometheus-service", owner.prometheus_service(spec))
    say("Starting moto, terraform-provider-aws and a Kubernetes control plane")
    sandbox.remember("sources", source_folders())
    _in_background([partial(_start_aws, sandbox), partial(control_plane.start, sandbox)])()
    pulumi_cli.install(sandbox)
    simulator.start(sandbox)
    for part, obstacle in obstacles.items():
        if obstacle:
            sandbox.note("simulated", f"Not the real {part}", obstacle)
    engine = subprocess.check_output([pulumi_cli.engine(sandbox), "version"], env=sandbox.environment(), text=True)
    sandbox.note("real", "Pulumi", f"engine {engine.strip().lstrip('v')}, state and secrets, on the unchanged program")
    if catalog.is_real(sandbox, catalog.KUBERNETES_PLUGIN):
        sandbox.note("real", catalog.KUBERNETES_PLUGIN, "the plugin itself, with Helm installs from EKS_GPU_CHARTS")
        sandbox.note("simulated", "Pulumi's aws plugin", "a thin adapter in its place")
    else:
        sandbox.note("simulated", "Pulumi's plugins", "thin adapters in place of aws and kubernetes")
    sandbox.note("real", PROGRAM, "validation, defaults and replacement rules")


def down(sandbox: Sandbox) -> bool:
    """Whether there was a sandbox to remove."""
    if not (sandbox.folder / _MARKER).exists():
        return False
    processes.stop_all(sandbox)
    with locked(sandbox.folder / _MARKER):  # waits for an `up` in another terminal to give up
        processes.stop_all(sandbox)
        shutil.rmtree(sandbox.folder)
    return True


def abandon(sandbox: Sandbox) -> None:
    """Stops everything, this process's own helpers too, and keeps the logs."""
    helpers = psutil.Process().children(recursive=True)
    processes.stop_all(sandbox)
    for helper in helpers:
        with suppress(psutil.NoSuchProcess):
            helper.kill()


def is_up(sandbox: Sandbox) -> bool:
    return all(processes.is_running(sandbox, name) for name in SERVERS)


def require_healthy(sandbox: Sandbox) -> None:
    processes.require_any(sandbox)
    for name in SERVERS:
        if not processes.is_running(sandbox, name):
            failure = processes.failure(sandbox, name, "has stopped")
            raise SandboxError(f"{failure}\nRun `eks-gpu sandbox up` to start afresh.")


def _start_aws(sandbox: Sandbox) -> None:
    terraform = Terraform(sandbox, {"region": sandbox.region})
    terraform.launch()
    cloud.start(sandbox)
    terraform.connect()


def _deploy(sandbox: Sandbox, stack: Stack, say: Say) -> None:
    log = processes.log_path(sandbox, _DEPLOYMENT)
    command = [str(sandbox.path("bin", "pulumi")), "up", "--stack", stack.name, "--yes", "--color", "never"]
    process = processes.spawn(sandbox, _DEPLOYMENT, command, cwd=stack.project.root)
    while process and process.returncode is None:
        try:
            process.wait(_PROGRESS_SECONDS)
        except subprocess.TimeoutExpired:
            say(f"  {progress(log.read_text(errors='replace'))}")
    failed = process is None or process.returncode != 0
    require_healthy(sandbox)
    processes.stop(sandbox, _DEPLOYMENT)
    if failed:
        _, found, diagnostics = log.read_text(errors="replace").rpartition("\nDiagnostics:\n")
        problem = f"pulumi up failed. From {log}:\n{diagnostics.partition(chr(10) + 'Outputs:')[0].rstrip()}"
        raise DeploymentError(
            f"{problem if found else processes.failure(sandbox, _DEPLOYMENT, 'failed')}\n"
            "The sandbox is still running: fix the cause and run `eks-gpu sandbox up` again, or `eks-gpu sandbox down`."
        )


def progress(log: str) -> str:
    """Where `pulumi up` has got to, from its plain output."""
    steps = {resource: ending == "ed" for resource, ending in _STEP.findall(log)}
    waiting = [resource for resource, is_done in steps.items() if not is_done]
    if not steps:
        return "previewing"
    return f"{len(steps) - len(waiting)} done" + (f"; waiting for {', '.join(waiting[-2:])}" if waiting else "")


def _in_background(tasks: list[Callable[[], object]]) -> Callable[[], None]:
    """Returns a function that waits for all, or raises the first failure. Ctrl-C does not wait for these threads."""
    outcomes: queue.SimpleQueue[Exception | None] = queue.SimpleQueue()

    def run(task: Callable[[], object]) -> None:
        try:
            task()
        except Exception as error:
            outcomes.put(error)
        else:
            outcomes.put(None)

    def wait() -> None:
        for _ in tasks:
            if error := outcomes.get():
                raise error

    for task in tasks:
        threading.Thread(target=run, args=[task], daemon=True).start()
    return wait


def _claim(sandbox: Sandbox) -> None:
    try:
        sandbox.folder.mkdir(parents=True, exist_ok=True)
        if not (sandbox.folder / _MARKER).exists() and any(sandbox.folder.iterdir()):
            raise SandboxError(
                f"{sandbox.folder} holds files that are not a sandbox's. Set {FOLDER_VARIABLE} to an empty folder."
            )
        sandbox.folder.chmod(0o700)  # it holds the cluster's token
        (sandbox.folder / _MARKER).touch()
    except OSError as error:
        raise SandboxError(
            f"Cannot use {sandbox.folder}: {error.strerror}. Set {FOLDER_VARIABLE} to another."
        ) from None


def _empty(sandbox: Sandbox) -> None:
    for entry in sandbox.folder.iterdir():
        if entry.is_dir() and not entry.is_symlink():
            shutil.rmtree(entry)
        elif entry.name != _MARKER:
            entry.unlink()
    (sandbox.folder / ".gitignore").write_text("*\n")
