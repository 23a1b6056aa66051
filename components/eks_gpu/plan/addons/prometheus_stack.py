"""kube-prometheus-stack on EKS: Prometheus, Alertmanager and Grafana."""

from typing import Any

from eks_gpu.core.karpenter_labels import PROGRESS_LABELS
from eks_gpu.core.names import MIG_STATE_LABEL, POOL_LABEL, SHARING_KEY
from eks_gpu.core.versions import BUSYBOX_TAG, PROMETHEUS_STACK
from eks_gpu.plan.addons import grafana_sign_on, managed_prometheus, prometheus_images, prometheus_overrides
from eks_gpu.plan.addons.addon import Addon, Daemon, Later, Needs, Values
from eks_gpu.plan.addons.alertmanager import SECRET_NAME, alertmanager_config, secret_files
from eks_gpu.plan.merging import merge_values
from eks_gpu.spec.cluster import Allowance
from eks_gpu.spec.monitoring import ALERTMANAGER_DISK_GIB, GRAFANA_DISK_GIB

PROMETHEUS_URL = f"http://{PROMETHEUS_STACK.name}-prometheus.{PROMETHEUS_STACK.namespace}:9090"
FOLDER_ANNOTATION = "grafana_folder"

# A StatefulSet uses a claim that already has the name it would give: <template>-<StatefulSet>-<ordinal>.
_CLAIM_TEMPLATE = "data"
PROMETHEUS_CLAIM = f"{_CLAIM_TEMPLATE}-prometheus-{PROMETHEUS_STACK.name}-prometheus-0"
ALERTMANAGER_CLAIM = f"{_CLAIM_TEMPLATE}-alertmanager-{PROMETHEUS_STACK.name}-alertmanager-0"

_SAMPLES_SHARE_OF_DISK = 0.8  # compaction needs the rest
# Only `helm test` would run it, which is not worth an image in a mirror.
_NO_TEST_POD = {"testFramework": {"enabled": False}}


def _values(needs: Needs) -> Values:
    spec = needs.monitoring
    chosen = {
        "prometheus": managed_prometheus.values(spec.managed_prometheus),
        "grafana": grafana_sign_on.values(spec.grafana),
    }
    return merge_values(_common_values(needs), chosen)


def _common_values(needs: Needs) -> Values:
    spec = needs.monitoring
    quiet = sorted(name for name, team in needs.teams.items() if Allowance.PAGING not in team.allow)
    # Teams' pods share the system nodes, and must be the ones that give way.
    priority = {"priorityClassName": "system-cluster-critical"} if needs.teams else {}
    progress = "".join(f",{label}" for label in PROGRESS_LABELS) if needs.karpenter_pools else ""
    return {
        # Helm installs a chart's CRDs once and never upgrades them.
        "crds": {
            "upgradeJob": {
                "enabled": True,
                "image": {
                    "busybox": {
                        "registry": "public.ecr.aws",
                        "repository": "docker/library/busybox",
                        "tag": BUSYBOX_TAG,
                    }
                },
            }
        },
        # EKS runs these out of sight, so they would be down for ever.
        "kubeControllerManager": {"enabled": False},
        "kubeScheduler": {"enabled": False},
        "kubeEtcd": {"enabled": False},
        "defaultRules": {"disabled": dict.fromkeys(_misleading_alerts(needs), True)},
        "prometheusOperator": {
            **priority,
            "resources": _resources(cpu_millis=20, memory_mib=96),
            "prometheusConfigReloader": {"resources": _resources(cpu_millis=5, memory_mib=32)},
        },
        "prometheus": {
            "prometheusSpec": {
                **priority,
                "externalLabels": {"cluster": Later.CLUSTER_NAME},
                # By default Prometheus ignores monitors and rules that are not from its own release.
                "serviceMonitorSelectorNilUsesHelmValues": False,
                "podMonitorSelectorNilUsesHelmValues": False,
                "ruleSelectorNilUsesHelmValues": False,
                "probeSelectorNilUsesHelmValues": False,
                "scrapeConfigSelectorNilUsesHelmValues": False,
                "retention": f"{spec.retention_days}d",
                "retentionSize": f"{int(spec.disk_gib * 1024 * _SAMPLES_SHARE_OF_DISK)}MiB",
                "storageSpec": _storage(spec.disk_gib),
                "resources": _resources(cpu_millis=250, memory_mib=2048),
            }
        },
        "alertmanager": {
            "config": alertmanager_config(spec.alerts, quiet),
            "alertmanagerSpec": {
                **priority,
                "secrets": [SECRET_NAME] if secret_files(spec.alerts) else [],
                "storage": _storage(ALERTMANAGER_DISK_GIB),
                "resources": _resources(cpu_millis=10, memory_mib=64),
            },
        },
        "grafana": _grafana() | priority | (_NO_TEST_POD if needs.mirror.images else {}),
        "kube-state-metrics": {
            **priority,
            "metricLabelsAllowlist": [
                f"nodes=[{POOL_LABEL},{SHARING_KEY},{MIG_STATE_LABEL},node.kubernetes.io/instance-type{progress}]",
                "deployments=[app.kubernetes.io/name]",
            ],
            "resources": _resources(cpu_millis=20, memory_mib=128),
        },
        "prometheus-node-exporter": {
            "tolerations": [{"operator": "Exists"}],
            "priorityClassName": "system-node-critical",
            "resources": _resources(cpu_millis=20, memory_mib=48),
        },
    }


def _storage(size_gib: int) -> dict[str, Any]:
    claim = {
        "storageClassName": Later.STORAGE_CLASS,
        "accessModes": ["ReadWriteOnce"],
        "resources": {"requests": {"storage": f"{size_gib}Gi"}},
    }
    return {"volumeClaimTemplate": {"metadata": {"name": _CLAIM_TEMPLATE}, "spec": claim}}


def _grafana() -> dict[str, Any]:
    """With no password in the values, the chart makes a random one and keeps it across upgrades."""
    return {
        "persistence": {"enabled": True, "storageClassName": Later.STORAGE_CLASS, "size": f"{GRAFANA_DISK_GIB}Gi"},
        # An EBS volume attaches to one node, so a rolling update would wait for ever.
        "deploymentStrategy": {"type": "Recreate"},
        # The pod's fsGroup does this without root.
        "initChownData": {"enabled": False},
        "resources": _resources(cpu_millis=50, memory_mib=384),
        "sidecar": {
            "resources": _resources(cpu_millis=10, memory_mib=96),
            "dashboards": {"folderAnnotation": FOLDER_ANNOTATION, "provider": {"foldersFromFilesStructure": True}},
        },
    }


def _misleading_alerts(needs: Needs) -> list[str]:
    """Stock alerts that fire on a healthy cluster of this kind."""
    # These ask whether the other nodes could absorb the largest one, which one GPU node beside two small ones fails.
    names = ["KubeCPUOvercommit", "KubeMemoryOvercommit"]
    # This only serves an inhibition that our routes do not use.
    names.append("InfoInhibitor")
    if any(pool.spec.version for pool in needs.pools) or any(pool.version for pool in needs.cpu_pools.values()):
        names.append("KubeVersionMismatch")
    return names


def _resources(*, cpu_millis: int, memory_mib: int) -> dict[str, Any]:
    """Requests only: these grow with the cluster, and a fixed limit would end them when they are needed most."""
    return {"requests": {"cpu": f"{cpu_millis}m", "memory": f"{memory_mib}Mi"}}


ADDON = Addon(
    PROMETHEUS_STACK,
    "monitoring",
    _values,
    check=prometheus_overrides.check,
    reliances=prometheus_overrides.reliances,
    images=prometheus_images.images,
    lists=prometheus_overrides.LISTS,
    team_resources={
        "monitoring.coreos.com": ["servicemonitors", "podmonitors", "prometheusrules", "alertmanagerconfigs"]
    },
    # node-exporter, and our exporters of GPU processes and of EFA.
    daemons=(Daemon(host_network=True), Daemon(), Daemon(efa_only=True)),
    timeout_minutes=15,
)
