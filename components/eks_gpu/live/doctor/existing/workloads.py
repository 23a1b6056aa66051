"""What runs in a cluster, and which nodes and objects its selectors take in."""

import base64
import gzip
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from eks_gpu.core.versions import Chart
from eks_gpu.live.verify.api import Kubernetes, Object, name_of
from eks_gpu.plan.pools.base import BasePoolPlan
from eks_gpu.plan.pools.pool import PoolPlan
from eks_gpu.plan.storage.kinds import Kind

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
        return {one["image"].partition("@")[0].rpartition("/")[2].partition(":")[0] for one in self.pod["containers"]}

    def flag(self, name: str) -> list[str]:
        """Each value, whether written after `=` or as the next word."""
        words = [word for one in self.pod["containers"] for word in (*one.get("command", ()), *one.get("args", ()))]
        values = [word.partition("=")[2] for word in words if word.startswith(f"--{name}=")]
        return values + [words[at + 1] for at, word in enumerate(words[:-1]) if word == f"--{name}"]

    def variable(self, name: str) -> str:
        entries = (entry for one in self.pod["containers"] for entry in one.get("env", ()))
        return next((str(entry.get("value", "")) for entry in entries if entry["name"] == name), "")

    def version(self, program: str) -> tuple[int, int] | None:
        """Major and minor, if the image's tag tells them."""
        tags = (re.search(rf"(?:^|/){program}:v?(\d+)\.(\d+)", one["image"]) for one in self.pod["containers"])
        return next(((int(tag[1]), int(tag[2])) for tag in tags if tag), None)

    def tolerates(self, pool: BasePoolPlan) -> bool:
        return all(
            any(_tolerated(toleration, taint.key, taint.value, taint.effect.value) for toleration in tolerations)
            for tolerations in [self.pod.get("tolerations", ())]
            for taint in pool.taints
            if taint.effect.name != "PREFER_NO_SCHEDULE"
        )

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


class Inhabitants:
    """`has_begun`: this stack has been deployed, at least in part. Until then nothing in the cluster is its own."""

    def __init__(self, api: Kubernetes, *, has_begun: bool) -> None:
        self.api, self._has_begun = api, has_begun

    @cached_property
    def deployments(self) -> list[Workload]:
        return [Workload(item) for item in self.api.get("/apis/apps/v1/deployments")["items"]]

    @cached_property
    def daemon_sets(self) -> list[Workload]:
        return [Workload(item) for item in self.api.get("/apis/apps/v1/daemonsets")["items"]]

    @cached_property
    def namespaces(self) -> dict[str, Object]:
        return {name_of(item): item for item in self.api.get("/api/v1/namespaces")["items"]}

    def crd(self, name: str) -> Object | None:
        return self.api.find(f"/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{name}")

    def storage_daemons(self, kind: Kind) -> list[Workload]:
        """By name, which a driver's chart and its add-on share, as they do not its image's."""
        name = f"{kind.csi_driver.partition('.')[0]}-csi-node"
        return [one for one in self.daemon_sets if name_of(one.manifest) == name]

    def is_our_namespace(self, name: str) -> bool:
        managers = self.namespaces.get(name, {}).get("metadata", {}).get("managedFields", ())
        return self._has_begun and any(one["manager"].startswith("pulumi") for one in managers)

    def others(self, workloads: Iterable[Workload], program: str, chart: Chart | None = None) -> list[Workload]:
        """Those that run this program, and did not come from our release of that chart."""
        running = [one for one in workloads if program in one.programs]
        if (
            chart is None
            or not any(one.namespace == chart.namespace for one in running)
            or not self.has_installed(chart)
        ):
            return running

        def is_ours(one: Workload) -> bool:
            # An operator's daemons name no release.
            release = one.manifest["metadata"].get("annotations", {}).get("meta.helm.sh/release-name")
            return one.namespace == chart.namespace and (release == chart.name or chart.namespace != "kube-system")

        return [one for one in running if not is_ours(one)]

    def has_installed(self, chart: Chart) -> bool:
        """People give their releases the names that we do. Only ours hold a digest of their values."""
        from eks_gpu.resources.addons.helm_release import DIGEST_KEY  # slow to import, and seldom needed

        path = f"/api/v1/namespaces/{chart.namespace}/secrets?labelSelector=owner%3Dhelm,name%3D{chart.name}"
        records = (
            json.loads(gzip.decompress(base64.b64decode(base64.b64decode(secret["data"]["release"]))))
            for secret in (self.api.get(path)["items"] if self._has_begun else ())
        )
        return any(DIGEST_KEY in (record.get("config") or {}) for record in records)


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


def _tolerated(toleration: Object, key: str, value: str | None, effect: str) -> bool:
    fits = toleration.get("operator") == "Exists" or toleration.get("value", "") == (value or "")
    return bool(fits and toleration.get("key", key) == key and toleration.get("effect", effect) == effect)
