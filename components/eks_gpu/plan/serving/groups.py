"""`nodes`: one vLLM engine on a group of pods, each with a node to itself. The leader runs Triton."""

import json
from dataclasses import dataclass
from pathlib import Path

from eks_gpu.core.findings import Report
from eks_gpu.core.names import EFA_RESOURCE, HUGE_PAGES_RESOURCE
from eks_gpu.plan.pools.pool import PoolPlan
from eks_gpu.plan.serving.local_copy import LOCAL_REPOSITORY
from eks_gpu.plan.serving.models.model import Repository
from eks_gpu.spec.triton import Backend, TritonSpec

# The controller gives the set's name to a Service of its own. The alert and the dashboard know a set by this ending.
SET_SUFFIX = "-vllm-group"
SET_API, SET_KIND = "leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet"
# Keeps a pod that fails in an init container, with its message. The default would replace its group in a tight loop.
RESTART_POLICY = "RecreateGroupAfterStart"
WORKER_APP = "triton-worker"  # so whatever selects `triton` pods gets only leaders
ADDRESS_VARIABLE = "VLLM_HOST_IP"
JOINED_FILE = "/tmp/joined"
FABRIC_CONTAINER = "check-efa"

_PORT = 29400  # beside vLLM's own 29500 and 29501
_PAUSE_SECONDS = 60
_HUGE_PAGES = "5Gi"
_FIRST_RELEASE = "26.07"  # with vLLM 0.24, which has every setting that a group is given
_LONGEST_NAME = 52 - len(f"{SET_SUFFIX}-999")  # a StatefulSet's pods have its name and a hash in one label
_SET_BY_US = ("nnodes", "node_rank", "master_addr", "distributed_executor_backend")
_OF_A_POD = (ADDRESS_VARIABLE, "LWS_LEADER_ADDRESS", "LWS_WORKER_INDEX")


@dataclass(frozen=True)
class Group:
    name: str  # of the set
    nodes: int
    gpus: int  # on each
    efa_devices: int  # of each pod, or 0 where NCCL uses TCP
    startup_seconds: int

    @property
    def devices(self) -> dict[str, str]:
        return {EFA_RESOURCE: str(self.efa_devices), HUGE_PAGES_RESOURCE: _HUGE_PAGES} if self.efa_devices else {}

    @property
    def env(self) -> dict[str, str]:
        # With a network named, NCCL fails where it would have fallen back.
        efa = {"FI_PROVIDER": "efa", "NCCL_NET": "Libfabric", "NCCL_NET_PLUGIN": "ofi"}
        return {"VLLM_ENGINE_READY_TIMEOUT_S": str(self.startup_seconds), **(efa if self.efa_devices else {})}

    def member_arguments(self) -> list[str]:
        """A worker's. The leader has the server's after them."""
        settings = {
            "nodes": self.nodes,
            "gpus": self.gpus,
            "repository": LOCAL_REPOSITORY,
            "port": _PORT,
            "joinedFile": JOINED_FILE,
            "startupSeconds": self.startup_seconds,
            "pauseSeconds": _PAUSE_SECONDS,
        }
        return [*_python("group_member.py"), json.dumps(settings)]

    def fabric_check_arguments(self) -> list[str]:
        return _python("fabric_check.py")


def _python(file: str) -> list[str]:
    return ["python3", "-c", Path(__file__).with_name(file).read_text(encoding="utf-8")]


def plan_group(name: str, spec: TritonSpec, pool: PoolPlan | None, release: str, report: Report) -> Group | None:
    """`report` is at the service."""
    if not spec.spans_nodes or pool is None:
        return None
    _check_service(name, spec, release, report)
    if pool.sharing.mode != "whole":
        report.at("nodes").error(
            "nodes-shared-pool",
            f"Pool {pool.name} shares its GPUs ({pool.sharing.mode}), and a model across nodes needs whole ones. Use a"
            " pool without `sharing`.",
        )
    elif spec.gpus < (count := pool.machine.type.gpu_count):
        report.at("gpus").error(
            "nodes-gpus",
            f"Each pod of a group takes a whole node, and {pool.machine.type.name} has {count} GPUs. Set"
            f" `gpus: {count}`, and remove `nodes` if one node then holds the model.",
        )
    uses_efa = _check_fabric(spec, pool, report) if pool.sharing.mode == "whole" else False
    return Group(name + SET_SUFFIX, spec.nodes, spec.gpus, pool.efa_per_node if uses_efa else 0, spec.startup_seconds)


def _check_service(name: str, spec: TritonSpec, release: str, report: Report) -> None:
    at_nodes = report.at("nodes")
    if spec.backend is not Backend.VLLM:
        at_nodes.error("nodes-backend", "Only vLLM can serve across nodes. Set `backend: vllm`, or remove `nodes`.")
    elif release < _FIRST_RELEASE:
        at_nodes.error(
            "nodes-release",
            f"A group's settings are those of the vLLM in Triton {_FIRST_RELEASE}, and this is {release}. Use"
            f" {_FIRST_RELEASE} or later.",
        )
    if spec.command:
        at_nodes.error("nodes-command", "A group's pods start by generated commands. Remove `command`, or `nodes`.")
    if len(name) > _LONGEST_NAME:
        report.error("bad-name", f"With `nodes`, a name has at most {_LONGEST_NAME} characters. Shorten it.")
    for key, names in (("env", spec.env), ("secretEnv", spec.secret_env)):
        for variable in sorted(names.keys() & _OF_A_POD):
            report.at(key, variable).error("reserved-variable", f"Remove {variable}. Each pod of a group gets its own.")


def _check_fabric(spec: TritonSpec, pool: PoolPlan, report: Report) -> bool:
    """Whether the group is to use EFA."""
    slow = "The nodes will talk over TCP, which slows every reply."
    if not pool.efa_per_node:
        has_efa = bool(pool.machine.type.efa_cards)
        fix = "Add `fabric: efa` to it" if has_efa else "Use a type that `eks-gpu gpus --efa` lists"
        zones = "" if len(pool.spec.zones) == 1 else " Traffic between zones is billed too, so name one in its `zones`."
        report.at("nodes").warn("nodes-without-efa", f"Pool {pool.name} has no EFA. {slow} {fix}.{zones}")
        return False
    if spec.env.get("NCCL_NET", "").lower() == "socket":
        report.at("env", "NCCL_NET").warn("nodes-without-efa", f"{slow} Remove this, to use the pool's EFA.")
        return False
    if spec.image is None:
        report.at("nodes").warn(
            "nodes-image",
            "NVIDIA's image is not known to hold the EFA libraries, and a pod stops without them. Build"
            " examples/efa-image, and set `image`.",
        )
    return True


def across_nodes(spec: TritonSpec, repository: Repository, report: Report) -> Repository:
    """The repository as a group's pods rewrite it. `report` is at `models`."""
    from eks_gpu.plan.serving.group_member import parallel_sizes

    parts = [key.split("/") for key in repository.contents.sizes]
    files = [part for part in parts if part[2:] == ["model.json"] and part[1].isdecimal()]
    engines = [model for model in repository.at_start if model.backend == "vllm"]
    if len(files) != 1 or sum(group.copies for model in engines for group in model.groups) != 1:
        report.error(
            "nodes-models",
            "A group runs one engine. Keep one vLLM model in the repository, with one version and one instance.",
        )
        return repository
    (model,) = engines
    written, file = dict(model.engine_arguments), f"{model.name}'s model.json"
    if written.pop("data_parallel_size", 1) != 1:
        report.error("nodes-models", f"A group is one engine. Remove data_parallel_size from {file}; use `replicas`.")
    sizes = parallel_sizes(written, spec.gpus, spec.nodes)
    overruled = [key for key, size in sizes.items() if written.get(key, size) != size]
    if overruled := overruled + [key for key in _SET_BY_US if key in written]:
        report.warn(
            "nodes-overruled",
            f"The pods set {', '.join(overruled)} themselves, for {spec.nodes} nodes of {spec.gpus} GPUs. Remove that"
            f" from {file}.",
        )
    spread = model._replace(engine_arguments=written | sizes)
    return repository._replace(at_start=tuple(spread if one is model else one for one in repository.at_start))
