"""What a Deployment or DaemonSet runs, and which nodes and objects its selectors take in."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from eks_gpu.live.kube.api import Kubernetes, Object, name_of
from eks_gpu.plan.pools.base import BasePoolPlan
from eks_gpu.plan.pools.pool import PoolPlan
from eks_gpu.spec.pool import Taint, TaintEffect

# What a GPU node has beside its pool's labels: from the kubelet, the AMI, feature discovery and a GPU Operator.
_LABELS_OF_A_GPU_NODE = {
    "kubernetes.io/os": "linux",
    "nvidia.com/gpu.present": "true",
    "feature.node.kubernetes.io/pci-10de.present": "true",
    "nvidia.com/gpu.deploy.device-plugin": "true",
    "nvidia.com/gpu.deploy.dcgm-exporter": "true",
}


@dataclass(frozen=True)
class Workload:
    manifest: Object

    def __str__(self) -> str:
        return f"{self.namespace}/{name_of(self.manifest)}"

    @property
    def namespace(self) -> str:
        return str(self.manifest["metadata"]["namespace"])

    @property
    def pod(self) -> Object:
        return dict(self.manifest["spec"]["template"]["spec"])

    @property
    def programs(self) -> set[str]:
        """The last part of each image's name, which a mirror keeps."""
        return {name for name, _ in self._images}

    def flag(self, name: str) -> list[str]:
        """Each value, whether written after `=` or as the next word."""
        words = [word for one in self.pod["containers"] for word in (*one.get("command", ()), *one.get("args", ()))]
        values = [word.partition("=")[2] for word in words if word.startswith(f"--{name}=")]
        return values + [words[at + 1] for at, word in enumerate(words[:-1]) if word == f"--{name}"]

    def variable(self, name: str) -> str:
        entries = (entry for one in self.pod["containers"] for entry in one.get("env", ()))
        return next((str(entry.get("value", "")) for entry in entries if entry["name"] == name), "")

    def tags(self, program: str) -> list[str]:
        """Of the images of this program. One that has only a digest gives an empty tag."""
        return [tag for name, tag in self._images if name == program]

    def version(self, program: str) -> tuple[int, int] | None:
        return next(filter(None, map(version_in, self.tags(program))), None)

    @property
    def _images(self) -> list[tuple[str, str]]:
        names = (one["image"].partition("@")[0].rpartition("/")[2] for one in self.pod["containers"])
        return [name.partition(":")[::2] for name in names]

    def tolerates(self, pool: BasePoolPlan) -> bool:
        return not untolerated(pool, self.pod.get("tolerations", ()))

    def runs_on(self, pool: PoolPlan) -> bool:
        labels = {
            **_LABELS_OF_A_GPU_NODE,
            "kubernetes.io/arch": "arm64" if pool.machine.type.architecture == "arm64" else "amd64",
            "node.kubernetes.io/instance-type": pool.spec.instance_type,
            **pool.labels,
        }
        affinity = self.pod.get("affinity", {}).get("nodeAffinity", {})
        terms = affinity.get("requiredDuringSchedulingIgnoredDuringExecution", {}).get("nodeSelectorTerms") or [{}]
        return (
            self.tolerates(pool)
            and self.pod.get("nodeSelector", {}).items() <= labels.items()
            and any(selects(term, labels) for term in terms)
        )


def deployments_in(api: Kubernetes) -> list[Workload]:
    return [Workload(item) for item in api.get("/apis/apps/v1/deployments")["items"]]


def daemon_sets_in(api: Kubernetes) -> list[Workload]:
    return [Workload(item) for item in api.get("/apis/apps/v1/daemonsets")["items"]]


def version_in(tag: str) -> tuple[int, int] | None:
    """Major and minor, if the tag tells them."""
    found = re.match(r"v?(\d+)\.(\d+)", tag)
    return (int(found[1]), int(found[2])) if found else None


def selects(selector: Mapping[str, object], labels: Mapping[str, str]) -> bool:
    """For a label selector, or a term of a node affinity."""
    parts: Object = dict(selector)

    def holds(key: str, operator: str, values: Sequence[str]) -> bool:
        is_in = labels.get(key) in values
        return {"In": is_in, "NotIn": not is_in, "Exists": key in labels, "DoesNotExist": key not in labels}.get(
            operator, False
        )

    return (parts.get("matchLabels") or {}).items() <= labels.items() and all(
        holds(one["key"], one["operator"], one.get("values", ())) for one in parts.get("matchExpressions") or ()
    )


def untolerated(pool: BasePoolPlan, tolerations: Sequence[Object]) -> list[Taint]:
    """The pool's taints that keep a pod with these tolerations away."""
    binding = (taint for taint in pool.taints if taint.effect is not TaintEffect.PREFER_NO_SCHEDULE)
    return [taint for taint in binding if not any(_tolerates(one, taint) for one in tolerations)]


def _tolerates(toleration: Object, taint: Taint) -> bool:
    return (
        toleration.get("key") in (None, taint.key)
        and toleration.get("effect") in (None, taint.effect.value)
        and (toleration.get("operator") == "Exists" or toleration.get("value", "") == (taint.value or ""))
    )
