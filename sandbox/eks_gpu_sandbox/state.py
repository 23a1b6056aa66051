"""One sandbox: a folder that all of its processes share."""

import hashlib
import json
import os
import random
import socket
import sys
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path
from typing import Any, Literal

from eks_gpu.stackfile.project import Stack, find_project
from eks_gpu_sandbox.locking import locked, write_atomically

FOLDER_VARIABLE = "EKS_GPU_SANDBOX_DIR"
HOST = "127.0.0.1"
DEFAULT_ACCOUNT = "123456789012"

# Below the range from which Linux gives ports to clients, so that none is taken between choosing and listening.
_PORTS = range(20000, 32000)
_USERS_OWN = ("AWS_", "AMAZON_", "PULUMI_", "KUBE", "HELM_", "TF_", "MOTO_", "ETCD_")
_SOURCES = ("EKS_GPU_CHARTS", "EKS_GPU_UPSTREAM", "EKS_GPU_PROGRAMS")

NoteKind = Literal["real", "simulated", "stand-in"]


@dataclass(frozen=True)
class Note:
    """One line of the summary's account of what was real and what was not."""

    kind: NoteKind
    subject: str
    text: str


@dataclass(frozen=True)
class Sandbox:
    folder: Path

    @classmethod
    def of_project(cls, root: Path) -> "Sandbox":
        return cls(Path(os.environ.get(FOLDER_VARIABLE) or root / ".sandbox").resolve())

    @classmethod
    def current(cls) -> "Sandbox":
        """The sandbox that started this process."""
        return cls(Path(os.environ[FOLDER_VARIABLE]))

    @property
    def kubeconfig(self) -> Path:
        return self.folder / "kubeconfig"

    @property
    def region(self) -> str:
        return str(self.recall("region", "us-east-1"))

    @property
    def account(self) -> str:
        return str(self.recall("account", DEFAULT_ACCOUNT))

    @property
    def stack(self) -> Stack:
        """The stack that `up` deployed."""
        name, file, root = self.recall("stack")
        return Stack(name, Path(file), find_project(Path(root)))

    def path(self, *parts: str) -> Path:
        """A place in the sandbox's folder. Its parent exists."""
        path = self.folder.joinpath(*parts)
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def remember(self, key: str, value: object) -> None:
        """Keeps JSON data for the sandbox's other processes."""
        write_atomically(self.folder / "facts" / f"{key}.json", json.dumps(value))

    def recall(self, key: str, default: Any = None) -> Any:
        try:
            return json.loads((self.folder / "facts" / f"{key}.json").read_text(encoding="utf-8"))
        except FileNotFoundError:
            return default

    def port(self, name: str) -> int:
        """A loopback port that was free when first asked for, and is the same from then on."""
        ports: dict[str, int] = self.recall("ports", {})
        if name not in ports:
            with locked(self.folder / "locks" / "ports"):
                ports = self.recall("ports", {})
                ports.setdefault(name, _free_port(taken=set(ports.values())))
                self.remember("ports", ports)
        return ports[name]

    def url(self, name: str) -> str:
        return f"http://{HOST}:{self.port(name)}"

    def note(self, kind: NoteKind, subject: str, text: str) -> None:
        """Adds a line to the summary, in place of any earlier one on the same subject."""
        name = hashlib.sha256(subject.encode()).hexdigest()[:16]
        write_atomically(self.folder / "notes" / f"{name}.json", json.dumps(asdict(Note(kind, subject, text))))

    def notes(self) -> list[Note]:
        files = (self.folder / "notes").glob("*.json")
        return sorted((Note(**json.loads(file.read_bytes())) for file in files), key=lambda note: note.subject)

    def aws(self, service: str, region: str | None = None) -> Any:
        """A boto3 client of the sandbox's AWS API, which reads none of the user's AWS settings."""
        import botocore.config
        import botocore.session

        ignored = {"profile": None, "config_file": os.devnull, "credentials_file": os.devnull}
        session = botocore.session.Session({key: (None, None, value, None) for key, value in ignored.items()})
        session.register_component("data_loader", _api_models())
        return session.create_client(
            service,
            region_name=region or self.region,
            endpoint_url=self.url("aws"),
            aws_access_key_id="sandbox",
            aws_secret_access_key="sandbox",
            config=botocore.config.Config(
                proxies={},
                retries={"total_max_attempts": 2, "mode": "standard"},
                s3={"addressing_style": "path"},
                defaults_mode="legacy",
                use_fips_endpoint=False,
                use_dualstack_endpoint=False,
            ),
        )

    def environment(self) -> dict[str, str]:
        """This process's environment, with the user's AWS, Pulumi and Kubernetes settings swapped for the sandbox's."""
        kept = {name: value for name, value in os.environ.items() if not name.startswith(_USERS_OWN)}
        path = [str(self.folder / "bin"), str(Path(sys.executable).parent), *os.get_exec_path()]
        bypassed = [HOST, "localhost", *(kept.get("NO_PROXY") or kept.get("no_proxy") or "").split(",")]
        no_proxy = ",".join(dict.fromkeys(filter(None, bypassed)))
        sources = self.recall("sources", {}) | source_folders()
        own = {
            FOLDER_VARIABLE: str(self.folder),
            "PATH": os.pathsep.join(dict.fromkeys(path)),
            "NO_PROXY": no_proxy,
            "no_proxy": no_proxy,
            "AWS_ENDPOINT_URL": self.url("aws"),
            "AWS_ACCESS_KEY_ID": "sandbox",
            "AWS_SECRET_ACCESS_KEY": "sandbox",
            "AWS_REGION": self.region,
            "AWS_DEFAULT_REGION": self.region,
            "AWS_CONFIG_FILE": str(self.folder / "aws" / "config"),
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "AWS_EC2_METADATA_DISABLED": "true",
            "EKS_GPU_PROMETHEUS_URL": self.url("prometheus"),
            "KUBECONFIG": str(self.kubeconfig),
            "KUBECACHEDIR": str(self.folder / "kube-cache"),
            "HELM_CACHE_HOME": str(self.folder / "helm" / "cache"),
            "HELM_CONFIG_HOME": str(self.folder / "helm" / "config"),
            "HELM_DATA_HOME": str(self.folder / "helm" / "data"),
            "PULUMI_HOME": str(self.folder / "pulumi" / "home"),
            "PULUMI_BACKEND_URL": f"file://{self.folder / 'pulumi' / 'state'}",
            "PULUMI_CONFIG_PASSPHRASE": "sandbox",
            "PULUMI_PYTHON_CMD": sys.executable,
            "PULUMI_SKIP_UPDATE_CHECK": "true",
            "PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION": "true",
            "PULUMI_IGNORE_AMBIENT_PLUGINS": "true",
        }
        return {**kept, **sources, **own}

    def command_environment(self) -> dict[str, str]:
        """With a fresh copy of the kubeconfig, which a command may spoil, as `aws eks update-kubeconfig` does."""
        copy = self.folder / "kubeconfig-copy"
        if self.kubeconfig.exists():
            write_atomically(copy, self.kubeconfig.read_text(encoding="utf-8"), mode=0o600)
        return self.environment() | {"KUBECONFIG": str(copy)}


def source_folders() -> dict[str, str]:
    """Where the user keeps charts, CRDs and programs. Absolute, since the sandbox's programs run in other folders."""
    given = {name: os.environ[name] for name in _SOURCES if os.environ.get(name)}
    return {name: value if value == "remote" else str(Path(value).absolute()) for name, value in given.items()}


@cache
def _api_models() -> Any:
    """One loader for all clients, since reading EC2's model takes longer than most calls."""
    import botocore.loaders

    return botocore.loaders.Loader()


def _free_port(taken: set[int]) -> int:
    while True:
        port = random.SystemRandom().choice(_PORTS)
        with socket.socket() as probe:
            try:
                probe.bind((HOST, port))
            except OSError:
                continue
        if port not in taken:
            return port
