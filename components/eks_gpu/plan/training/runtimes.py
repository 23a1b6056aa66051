"""A PyTorch runtime for each pool and MIG profile: all that a job's pods need, but for an image and a command."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from eks_gpu.core import names
from eks_gpu.plan.pools.pool import PoolPlan
from eks_gpu.plan.pools.sharing import Slot
from eks_gpu.plan.teams.quotas import queued_priority_class

TRAINER_API = "trainer.kubeflow.org/v1alpha1"

_NODE = "node"  # Trainer looks for a job and a container of this name
_RESTARTS = 3
_MIB_PER_SLOT = 4096
_HUGE_PAGES_MIB = 5120
_NOT_TO_BE_MOVED = {"cluster-autoscaler.kubernetes.io/safe-to-evict": "false", "karpenter.sh/do-not-disrupt": "true"}


@dataclass(frozen=True)
class Runtime:
    pool: PoolPlan
    slot: Slot

    @property
    def name(self) -> str:
        return f"torch-{self.pool.name}" + (f"-{self.slot.profile.replace('+', '.')}" if self.slot.profile else "")

    @property
    def slots(self) -> int:
        """Of one pod: a node's whole GPUs, or one share."""
        return self.slot.per_node if self.pool.sharing.mode == "whole" else 1

    @property
    def efa_devices(self) -> int:
        """A device goes to one pod, so on a shared node the first would keep the others off."""
        return self.pool.efa_per_node if self.pool.sharing.mode == "whole" else 0

    @property
    def spec(self) -> dict[str, Any]:
        """Of its ClusterTrainingRuntime."""
        job = {
            "metadata": {"labels": {"trainer.kubeflow.org/trainjob-ancestor-step": "trainer"}},
            # The ranks cannot go on without one another, so a failure restarts them all.
            "spec": {
                "backoffLimit": 0,
                "template": {"metadata": {"annotations": _NOT_TO_BE_MOVED}, "spec": self._pod()},
            },
        }
        jobs = {"failurePolicy": {"maxRestarts": _RESTARTS}, "replicatedJobs": [{"name": _NODE, "template": job}]}
        return {"mlPolicy": {"numNodes": 1, "torch": {}}, "template": {"spec": jobs}}

    def _pod(self) -> dict[str, Any]:
        container: dict[str, Any] = {
            "name": _NODE,
            "resources": {"requests": self._requests(), "limits": self._limits()},
            "terminationMessagePolicy": "FallbackToLogsOnError",
        }
        pod = {
            "restartPolicy": "Never",
            "priorityClassName": queued_priority_class(self.pool.name),
            "nodeSelector": self.pool.scheduling.node_selector,
            "tolerations": self.pool.scheduling.tolerations,
            "containers": [container],
        }
        if self.efa_devices:
            container["env"] = [{"name": "FI_PROVIDER", "value": "efa"}]
        if self.pool.sharing.mode != "mps":  # MPS clients must share the daemon's /dev/shm
            container["volumeMounts"] = [{"name": "shm", "mountPath": "/dev/shm"}]
            pod["volumes"] = [{"name": "shm", "emptyDir": {"medium": "Memory"}}]
        return pod

    def _limits(self) -> dict[str, str]:
        limits = {self.slot.resource: str(self.slots)}
        if self.efa_devices:
            limits |= {names.EFA_RESOURCE: str(self.efa_devices), names.HUGE_PAGES_RESOURCE: f"{_HUGE_PAGES_MIB}Mi"}
        return limits

    def _requests(self) -> dict[str, str]:
        """Small, since they count against a team's `cpu` and `memory`, and there is no limit.

        Trainer takes no MIG instance for a GPU, and starts a process for each CPU there. So a slot gets one at most.
        """
        machine, per_node = self.pool.machine, sum(self.pool.slots_per_node.values())
        millis = min(1000, machine.workload_cpu_millis // per_node) * self.slots
        mib = min(_MIB_PER_SLOT, machine.workload_memory_mib // per_node) * self.slots
        return {"cpu": f"{millis}m", "memory": f"{mib}Mi"}


def plan_runtimes(pools: Iterable[PoolPlan]) -> list[Runtime]:
    return [Runtime(pool, slot) for pool in pools for slot in pool.sharing.slots]
