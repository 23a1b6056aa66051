"""KServe's runtimes: our pinned Triton, once for each kind of slot."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from eks_gpu.core.findings import Report
from eks_gpu.plan.pools.pool import PoolPlan
from eks_gpu.plan.pools.sharing import Slot
from eks_gpu.plan.serving.image import plan_image
from eks_gpu.plan.serving.launch import HOME, Launch, plan_launch
from eks_gpu.plan.serving.pod_resources import PodResources, plan_resources
from eks_gpu.plan.serving.weights import Weights
from eks_gpu.plan.teams.guards import GUARDS
from eks_gpu.spec.platform import PlatformSpec
from eks_gpu.spec.triton import TritonSpec

GROUP = "serving.kserve.io"
SERVICE_LABEL = f"{GROUP}/inferenceservice"  # KServe puts it on all that it makes for one
TRITON_LABELS = {"app.kubernetes.io/name": "triton"}  # our dashboards and alerts know a Triton by this

_MODELS = "/mnt/models"  # where KServe puts what `storageUri` names
_USER = 1000  # as in our own Triton pods, since an MPS server takes the clients of one user at a time
# A runtime cannot lengthen a pod's 30 seconds of grace, so these two must fit in them.
_DRAIN_SECONDS, _EXIT_SECONDS = 10, 18
_STARTUP_SECONDS, _PROBE_SECONDS = 30 * 60, 5

# The teams' own guard passes over what a controller owns, and so over a transformer or a custom predictor.
(SYSTEM_NODES_GUARD,) = (
    replace(
        guard,
        key="kserve-system-nodes",
        resources={"apps/v1": ["deployments"]},
        exempt=f"!object.metadata.?labels[?'{SERVICE_LABEL}'].hasValue()",
    )
    for guard in GUARDS
    if guard.key == "system-nodes"
)


@dataclass(frozen=True)
class RuntimePlan:
    pool: PoolPlan
    pod: PodResources
    launch: Launch
    image: str  # as pods name it

    @property
    def name(self) -> str:
        """Teams' manifests hold it, so it must never change."""
        return "-".join(filter(None, ("triton", self.pool.name, self.pod.slot.profile))).replace("+", ".")

    def spec(self) -> dict[str, Any]:
        """Of its ClusterServingRuntime."""
        volumes: dict[str, dict[str, Any]] = {
            "/tmp": {"name": "tmp", "emptyDir": {}},
            HOME: {"name": "home", "emptyDir": {}},
        }
        if size := self.pod.shared_memory_mib:  # none under MPS, where it would hide the daemon's
            volumes["/dev/shm"] = {"name": "shm", "emptyDir": {"medium": "Memory", "sizeLimit": f"{size}Mi"}}
        mounts = [{"name": volume["name"], "mountPath": path} for path, volume in volumes.items()]
        return {
            # No autoSelect: KServe would choose a pool with no regard to the team's quota.
            "supportedModelFormats": [{"name": name} for name in ("triton", "onnx", "tensorrt", "pytorch")],
            "protocolVersions": ["v2", "grpc-v2"],
            "labels": dict(TRITON_LABELS),
            "nodeSelector": self.pool.scheduling.node_selector,
            "tolerations": self.pool.scheduling.tolerations,
            "containers": [self._container() | {"volumeMounts": mounts}],
            "volumes": list(volumes.values()),
        }

    def _container(self) -> dict[str, Any]:
        pod, launch = self.pod, self.launch

        def probe(path: str, patience_seconds: int) -> dict[str, Any]:
            return {
                "httpGet": {"port": launch.health.port, "path": path},
                "periodSeconds": _PROBE_SECONDS,
                "timeoutSeconds": _PROBE_SECONDS,
                "failureThreshold": patience_seconds // _PROBE_SECONDS,
            }

        return {
            "name": "kserve-container",
            "image": self.image,
            "args": launch.args(_MODELS),
            "env": [{"name": name, "value": value} for name, value in launch.env.items()],
            # The Service maps its port 80 to the first.
            "ports": [{"name": name, "containerPort": port, "protocol": "TCP"} for name, port in launch.ports.items()],
            # A request follows its limit. So a team that changes a limit need not change a request of ours too.
            "resources": {
                "limits": {pod.slot.resource: "1", "memory": f"{pod.memory_mib}Mi"},
                "requests": {"cpu": f"{pod.cpu_millis}m", "ephemeral-storage": f"{pod.disk_mib}Mi"},
            },
            "startupProbe": probe(launch.health.live, _STARTUP_SECONDS),
            "readinessProbe": probe(launch.health.ready, 15),
            "livenessProbe": probe(launch.health.live, 60),
            "lifecycle": {"preStop": {"sleep": {"seconds": _DRAIN_SECONDS}}},
            "terminationMessagePolicy": "FallbackToLogsOnError",
            # A runtime has no security context for the pod as a whole.
            "securityContext": {
                "runAsNonRoot": True,
                "runAsUser": _USER,
                "runAsGroup": _USER,
                "allowPrivilegeEscalation": False,
                "readOnlyRootFilesystem": True,
                "capabilities": {"drop": ["ALL"]},
                "seccompProfile": {"type": "RuntimeDefault"},
            },
        }


def plan_serving_runtimes(spec: PlatformSpec, pools: Mapping[str, PoolPlan], report: Report) -> dict[str, RuntimePlan]:
    """By name. `report` is at `install`."""
    if not spec.install.kserve:
        return {}
    if not (spec.install.cert_manager or spec.cluster.existing):
        report.at("certManager").warn(
            "no-operator-yet",
            "A new cluster has no cert-manager, so the first `pulumi up` fails at KServe. Install yours then, and run"
            " it again.",
        )
    planned = (
        runtime
        for pool in pools.values()
        for slot in pool.sharing.slots
        for runtime in _runtime(spec, pool, slot, report.at("kserve"))
    )
    return {runtime.name: runtime for runtime in planned}


def _runtime(spec: PlatformSpec, pool: PoolPlan, slot: Slot, report: Report) -> Iterator[RuntimePlan]:
    """Planned as a Triton service with every default, whose findings name keys that a runtime lacks."""
    arguments = (f"--exit-timeout-secs={_EXIT_SECONDS}",)
    service = TritonSpec(pool=pool.name, profile=slot.profile, models="s3://any/models", args=arguments)
    findings = Report()
    image = plan_image(service, pool, findings)
    if findings.errors:
        cause = findings.errors[0].message.partition(". ")[0]
        if slot == pool.sharing.slots[0]:
            report.warn("no-runtime", f"{cause}. So it gets no runtime. Serve on another pool.")
        return
    pod = plan_resources(service, pool, findings, models_bytes=None, weights=Weights())
    assert pod is not None, "the slot is the pool's own"
    launch = plan_launch(service, None, image.release, findings)
    runtime = RuntimePlan(pool, pod, launch, spec.registry.mirror.image(image.reference))
    if any(found.code == "little-memory" for found in findings.warnings):
        report.warn(
            "little-memory",
            f"A pod of the runtime {runtime.name} gets {pod.memory_mib}Mi of memory, which Triton is likely to exceed."
            " Set `resources.limits.memory` in each InferenceService, or use a larger instance type.",
        )
    yield runtime
