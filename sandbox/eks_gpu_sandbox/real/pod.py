"""A pod whose containers run for real: their own commands, variables, volumes and service account."""

import json
import shutil
import sys
import threading
from pathlib import Path, PurePosixPath

from eks_gpu_sandbox import processes
from eks_gpu_sandbox.errors import SandboxError
from eks_gpu_sandbox.gpu_host import GpuHost
from eks_gpu_sandbox.kube import pod_status
from eks_gpu_sandbox.kube.api import Api, Object, dig, now, reference
from eks_gpu_sandbox.kube.container_spec import arguments_of, port_number, variables_of
from eks_gpu_sandbox.kube.control_plane import certificate
from eks_gpu_sandbox.programs import own_programs
from eks_gpu_sandbox.real import catalog, kwok
from eks_gpu_sandbox.real.volumes import Lookup, Volumes
from eks_gpu_sandbox.state import HOST, Sandbox

WAY_OUT = "sockets/sandbox"
REACHABLE = ("kubernetes", "aws", "network")  # the sandbox's ports that a pod finds on its own loopback
_SERVICE_ACCOUNT = "/var/run/secrets/kubernetes.io/serviceaccount"
_TOKEN_SECONDS = 365 * 24 * 3600
_POLL_SECONDS = 0.5


def runs_for_real(sandbox: Sandbox, pod: Object) -> bool:
    # That proxy only guards a controller's metrics, so the controller runs without it.
    needed = [one for one in pod["spec"]["containers"] if one["name"] != "kube-rbac-proxy"]
    return bool(needed) and all(catalog.image_for(sandbox, container) for container in needed)


def way_in(pod: Object) -> str:
    return f"sockets/{pod['metadata']['uid']}"


def log_of(sandbox: Sandbox, pod: Object, container: str) -> Path:
    return sandbox.path("logs", "pods", f"{pod['metadata']['name']}.{container}.log")


class RealPod:
    def __init__(self, sandbox: Sandbox, api: Api, pod: Object, lookup: Lookup, host: GpuHost | None) -> None:
        self.pod = pod
        self._sandbox, self._api, self._host = sandbox, api, host
        self._name = f"pod-{pod['metadata']['namespace']}-{pod['metadata']['name']}"
        self._folder = sandbox.path("pods", pod["metadata"]["uid"])
        node_root = sandbox.path("nodes", pod["spec"]["nodeName"])
        self._volumes = Volumes(pod, self._folder / "volumes", node_root, lookup, proxy_url=sandbox.url("network"))
        self._ending = threading.Event()

    def terminate(self, grace_seconds: float) -> None:
        self._ending.set()

    def run(self) -> None:
        """Returns when the pod is gone."""
        while not self._ending.is_set():
            try:
                self._run_once()
            except SandboxError as error:
                state = {"waiting": {"reason": "CreateContainerError", "message": str(error)}}
                pod_status.report(self._api, self.pod, state, ready=False)
                self._ending.wait(2)
            finally:
                processes.stop(self._sandbox, self._name, grace=3)
        shutil.rmtree(self._folder, ignore_errors=True)
        pod_status.remove(self._api, self.pod)

    def _run_once(self) -> None:
        if missing := self._volumes.refresh():
            raise SandboxError(f"Its volume {missing} does not exist yet.")
        process = processes.spawn(self._sandbox, self._name, self._prepare())
        reported = None
        while not self._ending.wait(_POLL_SECONDS):
            if process is None or process.poll() is not None:
                raise processes.failure(self._sandbox, self._name, "stopped")
            self._volumes.refresh()
            if (file := self._folder / "status.json").exists() and (text := file.read_bytes()) != reported:
                self._report(json.loads(reported := text))

    def _report(self, containers: list[Object]) -> None:
        main = containers[-len(self.pod["spec"]["containers"]) :]
        restarts = sum(container["restarts"] for container in containers)
        if self._runs_once and all(container["exitCode"] == 0 for container in main):
            pod_status.succeed(self._api, self.pod)
        elif failed := next((container for container in containers if container["exitCode"]), None):
            message = pod_status.termination_message(log_of(self._sandbox, self.pod, failed["name"]).read_bytes())
            last = {"terminated": {"exitCode": failed["exitCode"], "finishedAt": now(), "message": message}}
            waiting = {"waiting": {"reason": "CrashLoopBackOff"}}
            pod_status.report(self._api, self.pod, waiting, ready=False, restarts=restarts, last=last)
        else:
            ready = all(container["ready"] for container in main)
            pod_status.report(self._api, self.pod, pod_status.running(), ready=ready, restarts=restarts)

    @property
    def _runs_once(self) -> bool:
        return bool(self.pod["spec"]["restartPolicy"] != "Always")

    def _prepare(self) -> list[str]:
        self._write_service_account()
        (self._folder / "status.json").unlink(missing_ok=True)
        first, main = (
            [self._container(one, image) for one in containers if (image := catalog.image_for(self._sandbox, one))]
            for containers in (dig(self.pod, "spec.initContainers", []), self.pod["spec"]["containers"])
        )
        description = {
            "init": first,
            "containers": main,
            "runs_once": self._runs_once,
            "status": str(self._folder / "status.json"),
            "way_in": way_in(self.pod),
            "way_out": WAY_OUT,
            "sandbox_ports": [self._sandbox.port(name) for name in REACHABLE],
        }
        (self._folder / "pod.json").write_text(json.dumps(description))
        # Its own processes, too: config-manager signals the first that has a name, which must not be another node's.
        isolated = ["--unshare-user", "--unshare-net", "--unshare-pid", "--dev-bind", "/", "/", "--proc", "/proc"]
        runtime = [sys.executable, "-I", "-S", str(Path(__file__).with_name("pod_runtime.py"))]
        return [str(catalog.bubblewrap()), *isolated, *runtime, str(self._folder / "pod.json")]

    def _write_service_account(self) -> None:
        namespace = self.pod["metadata"]["namespace"]
        account = reference("v1", "ServiceAccount", self.pod["spec"]["serviceAccountName"], namespace)
        request = {"spec": {"expirationSeconds": _TOKEN_SECONDS}}
        token = self._api.request("POST", self._api.path_of(account, "token"), request)["status"]["token"]
        (folder := self._folder / "account").mkdir(parents=True, exist_ok=True)
        (folder / "token").write_text(token)
        (folder / "namespace").write_text(namespace)
        shutil.copy(certificate(self._sandbox), folder / "ca.crt")

    def _container(self, container: Object, image: catalog.Image) -> Object:
        programs = {f"/bin/{PurePosixPath(name).name}": Path(str(own_programs()), name) for name in image.programs}
        variables = self._variables(container)
        words = arguments_of({"command": [next(iter(programs))]} | container, variables)
        if "/" in words[0]:
            words[0] = f"/bin/{PurePosixPath(words[0]).name}"
        read_only = {
            **{folder: Path(folder) for folder in ("/usr", "/lib", "/lib64")},
            "/bin/sh": Path("/bin/sh"),
            **programs,
            **{path: Path(str(own_programs()), folder) for path, folder in image.folders.items()},
            **(self._host.binds() if self._host else {}),
        }
        if image.part == catalog.AUTOSCALER:
            read_only["/aws.conf"] = self._aws_endpoints()
            words.append("--cloud-config=/aws.conf")
        if image.part == catalog.KARPENTER:
            read_only["/instance-types.json"] = kwok.types_file(self._sandbox)
            words.append("--instance-types-file-path=/instance-types.json")
        if image.part == catalog.KARPENTER_AWS:
            words.append("--isolated-vpc=true")  # so it takes the prices that it was built with
        mounts = [word for path, source in read_only.items() for word in ("--ro-bind", str(source), path)]
        for mount in sorted(container.get("volumeMounts", []), key=lambda mount: mount["mountPath"]):
            is_account = mount["mountPath"] == _SERVICE_ACCOUNT
            source = self._folder / "account" if is_account else self._volumes.source_of(mount)
            mounts += ["--ro-bind" if mount.get("readOnly") else "--bind", str(source), mount["mountPath"]]
        root = ["--bind", "/proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp", "--chdir", "/"]
        probe = dig(container, "readinessProbe.httpGet")
        delay = dig(container, "readinessProbe.initialDelaySeconds", 0)
        return {
            "name": container["name"],
            "command": [str(catalog.bubblewrap()), "--unshare-user", *root, *mounts, "--", *words],
            "env": variables,
            "log": str(log_of(self._sandbox, self.pod, container["name"])),
            "probe": probe and probe | {"port": port_number(container, probe["port"]), "delay": delay},
        }

    def _variables(self, container: Object) -> dict[str, str]:
        host = self._host.environment() if self._host else {}
        aws = {name: value for name, value in self._sandbox.environment().items() if name.startswith("AWS_")}
        cluster = {
            "KUBERNETES_SERVICE_HOST": HOST,
            "KUBERNETES_SERVICE_PORT": str(self._sandbox.port("kubernetes")),
            **dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY"), self._sandbox.url("network")),  # in place of DNS
        }
        path = {"PATH": ":".join(filter(None, (host.get("PATH"), "/bin:/usr/bin")))}
        return aws | cluster | variables_of(self._api, self.pod, container) | host | path

    def _aws_endpoints(self) -> Path:
        """The autoscaler heeds no AWS_ENDPOINT_URL."""
        region, file = self._sandbox.region, self._folder / "aws.conf"
        settings = f"Region={region}\nSigningRegion={region}\nURL={self._sandbox.url('aws')}\n"
        services = ("autoscaling", "ec2", "eks")
        file.write_text("".join(f'[ServiceOverride "{name}"]\nService={name}\n{settings}' for name in services))
        return file
