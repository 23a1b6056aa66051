"""What runs in an existing cluster, and which of it is the stack's own."""

import base64
import gzip
import json
from collections.abc import Iterable
from functools import cached_property

from eks_gpu.core.versions import Chart
from eks_gpu.live.kube.api import Kubernetes, Object, name_of
from eks_gpu.live.kube.workloads import Workload, daemon_sets_in, deployments_in
from eks_gpu.plan.storage.kinds import Kind


class Inhabitants:
    """`has_begun`: this stack has been deployed, at least in part. Until then nothing in the cluster is its own."""

    def __init__(self, api: Kubernetes, *, has_begun: bool) -> None:
        self.api, self._has_begun = api, has_begun

    @cached_property
    def deployments(self) -> list[Workload]:
        return deployments_in(self.api)

    @cached_property
    def daemon_sets(self) -> list[Workload]:
        return daemon_sets_in(self.api)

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
        configs = (record.get("config") or {} for record in records)
        return any(DIGEST_KEY in (*config, *(config.get("global") or ())) for config in configs)
