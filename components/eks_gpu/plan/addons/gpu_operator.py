"""The NVIDIA GPU Operator, configured for every pool's sharing."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import yaml

from eks_gpu.core.findings import Report
from eks_gpu.core.names import MIG_VARIANT_PLUGIN, digest
from eks_gpu.core.versions import DEVICE_PLUGIN_VERSION, GPU_OPERATOR, PROMETHEUS_STACK
from eks_gpu.plan.addons.addon import Addon, Daemon, Needs, Values, daemon_tolerations, setting
from eks_gpu.plan.addons.dcgm_exporter import dcgm_exporter_reliances, dcgm_exporter_values
from eks_gpu.plan.addons.gpu_operator_images import images
from eks_gpu.plan.addons.reliance import Reliance, on, selects, unset, unset_or
from eks_gpu.plan.pools import nvidia

if TYPE_CHECKING:
    from eks_gpu.plan.pools.pool import PoolPlan

DCGM_EXPORTER = "nvidia-dcgm-exporter"
_PARTITIONERS = {"mps": "nvidia-device-plugin-mps-control-daemon", "mig": "nvidia-mig-manager"}


def _values(needs: Needs) -> Values:
    sharings = [pool.sharing for pool in needs.pools]
    mig_config = nvidia.mig_config([sharing for sharing in sharings if sharing.mode == "mig"])
    # MPS gives a busy GPU to its server alone, so the validator's test program would fail at every restart.
    no_test_program = {"validator": {"cuda": {"env": [{"name": "WITH_WORKLOAD", "value": "false"}]}}}
    return {
        **(no_test_program if any(sharing.mode == "mps" for sharing in sharings) else {}),
        # Both are in the AMI.
        "driver": {"enabled": False},
        "toolkit": {"enabled": False},
        # Any other value overrides each node's own strategy, and MPS does not start under `mixed`.
        "mig": {"strategy": ""},
        "daemonsets": {"tolerations": daemon_tolerations()},
        "node-feature-discovery": {"worker": {"tolerations": daemon_tolerations()}},
        "devicePlugin": {
            "version": DEVICE_PLUGIN_VERSION,
            # Would put every EFA device into every GPU pod.
            "env": [{"name": "MOFED_ENABLED", "value": "false"}],
            "config": {
                "create": True,
                "name": nvidia.PLUGIN_CONFIG_MAP,
                "default": nvidia.WHOLE_GPUS,
                "data": nvidia.plugin_configs(sharings),
            },
        },
        "migManager": {
            "env": [
                # An A100 in a virtual machine enters MIG mode only through a reboot.
                {"name": "WITH_REBOOT", "value": "true"},
                # Leaves the kubelet running: restarting it has left new AL2023 nodes NotReady for good.
                # mig-parted 0.15.0 skips the restart for an empty name. The restart makes GPU clients let go, and a new
                # node has only the operator's own, which the manager pauses anyway. Partitioning in user data instead
                # would need a boot service, since MIG instances do not survive a reboot, and would lose the state label
                # that scheduling, alerts and `verify` read.
                {"name": "HOST_KUBELET_SYSTEMD_SERVICE", "value": ""},
            ],
            "config": {
                "create": True,
                # A new name restarts the manager, so that a node which joined before its layout did tries again.
                "name": f"mig-layouts-{digest(mig_config)}",
                "default": nvidia.MIG_DISABLED,
                "data": {"config.yaml": yaml.safe_dump(mig_config)},
            },
        },
        "dcgmExporter": dcgm_exporter_values(),
    }


def _check(values: Mapping[str, Any], report: Report) -> None:
    for part in ("driver", "toolkit"):
        if setting(values, part, "enabled"):
            report.at(part, "enabled").error(
                "operator-driver",
                f"The nodes' image already has the NVIDIA {part}, and the operator has none for Amazon Linux, so its"
                " pods would never start. Remove this.",
            )
    if setting(values, "mig", "strategy"):
        report.at("mig", "strategy").error(
            "mig-strategy", "This would override every pool's own strategy. Remove it, and use the pool's `sharing`."
        )
    if setting(values, "cdi", "nriPluginEnabled"):
        report.at("cdi", "nriPluginEnabled").error(
            "operator-driver",
            "The operator refuses this without its own toolkit, which the nodes cannot run. Remove it.",
        )
    for path in (("devicePlugin",), ("devicePlugin", "config")):
        parent = setting(values, *path[:-1])
        if isinstance(parent, Mapping) and parent.get(path[-1], {}) is None:
            report.at(*path).error(
                "plugin-config",
                "An empty value would remove every pool's sharing, and the chart cannot render. Remove it.",
            )
    if setting(values, "devicePlugin", "version") not in (None, DEVICE_PLUGIN_VERSION):
        report.at("devicePlugin", "version").warn(
            "plugin-version",
            "From v0.18.2 to v0.20.0 the device plugin starts each node with the wrong configuration, and MPS never"
            f" starts. Remove this to keep {DEVICE_PLUGIN_VERSION}, unless you know that your version has the fix.",
        )
    name = setting(values, "devicePlugin", "config", "name")
    if isinstance(name, str) and name in nvidia.OPERATOR_VOLUMES:
        report.at("devicePlugin", "config", "name").error(
            "plugin-config-name",
            f"The operator names a volume after this, and its pods already have a volume {name}, so no node would"
            " offer a GPU. Remove this, or choose another name.",
        )
    if name == "" and setting(values, "devicePlugin", "config", "create") is not False:
        report.at("devicePlugin", "config", "name").error(
            "plugin-config", "The chart refuses an empty name. Remove it."
        )
    if setting(values, "gpuCluster", "deployCR") is True and has_cluster_policy(values):
        report.at("gpuCluster", "deployCR").error(
            "operator-mode", "The chart refuses this beside its ClusterPolicy, which configures the pools. Remove it."
        )


def _reliances(needs: Needs, values: Mapping[str, Any]) -> Iterator[Reliance]:
    modes = {pool.sharing.mode for pool in needs.pools}
    files = {nvidia.plugin_config_name(pool.sharing) for pool in needs.pools}
    yield Reliance(
        "The nodes would offer no GPU.",
        {
            "clusterPolicy.deployCR": on,
            "devicePlugin.enabled": on,
            "devicePlugin.config.create": on,
            "nfd.enabled": on,
            "node-feature-discovery.master.enable": on,
            "node-feature-discovery.worker.enable": on,
            "node-feature-discovery.worker.nodeSelector": selects([pool.labels for pool in needs.pools]),
            "sandboxWorkloads.defaultWorkload": unset_or("container"),
        },
        fix="Remove this, unless you supply that part yourself.",
    )
    yield Reliance(
        "An empty value turns the operator's own on, which cannot run on the nodes' image.",
        {"driver.enabled": None, "toolkit.enabled": None},
    )
    yield Reliance(
        "The nodes would not offer the slots that quotas, the autoscaler and Triton's pods count on.",
        {
            "devicePlugin.config.data": lambda data: not isinstance(data, Mapping) or files.isdisjoint(data),
            "devicePlugin.env.MIG_STRATEGY.value": unset,
        },
        fix="Remove this, and use the pool's `sharing`.",
    )
    yield Reliance(
        "The nodes' containerd knows NVIDIA's runtime only as nvidia, and our own pods ask for it by that name.",
        {"operator.runtimeClass": unset_or("nvidia")},
    )
    if needs.has_efa:
        yield Reliance(
            "Every GPU pod would get all of its node's EFA devices.", {"devicePlugin.env.MOFED_ENABLED.value": None}
        )
    if modes & {"mps", "mig"}:
        yield Reliance("MPS and MIG start only on nodes that GPU feature discovery has labelled.", {"gfd.enabled": on})
    if "mps" in modes:
        yield Reliance(
            "MPS shuts the validator's test program out of a busy GPU, so the validator would fail at every restart.",
            {"validator.cuda.env.WITH_WORKLOAD.value": None},
        )
    if "mig" in modes:
        yield from _mig_reliances(needs)
    yield from dcgm_exporter_reliances(shared=bool(modes - {"whole"}))


def _mig_reliances(needs: Needs) -> Iterator[Reliance]:
    yield Reliance(
        "The MIG pools' nodes would not get their layouts, and would offer no slot.",
        {
            "migManager.enabled": on,
            "migManager.config.create": on,
            "migManager.config.data": lambda data: isinstance(data, Mapping) and "config.yaml" not in data,
        },
    )
    yield Reliance(
        "With a fixed name the MIG manager is not restarted for a new layout, and a node that joined early keeps none.",
        {"migManager.config.name": None},
    )
    yield Reliance(
        "The MIG manager would restart the kubelet, which has left new nodes NotReady for good.",
        {"migManager.env.HOST_KUBELET_SYSTEMD_SERVICE.value": unset},
    )
    if any(pool.sharing.mode == "mig" and "A100" in pool.machine.type.gpu.name for pool in needs.pools):
        yield Reliance(
            "An A100 enters MIG mode only through a reboot, so its nodes would offer no slot.",
            {"migManager.env.WITH_REBOOT.value": None},
        )


def has_cluster_policy(operator_values: Mapping[str, Any]) -> bool:
    return setting(operator_values, "clusterPolicy", "deployCR") is not False


def _unless_off(key: str, app: str) -> Daemon:
    return Daemon(lambda pool, overrides: None if setting(overrides, key, "enabled") is False else app)


def _device_plugin(pool: "PoolPlan", overrides: Mapping[str, Any]) -> str | None:
    if pool.sharing.has_mig_variants:
        return MIG_VARIANT_PLUGIN
    return _unless_off("devicePlugin", "nvidia-device-plugin-daemonset").app_on(pool, overrides)


ADDON = Addon(
    GPU_OPERATOR,
    "gpu-operator",
    _values,
    check=_check,
    reliances=_reliances,
    images=images,
    # Without the ServiceMonitor CRD, the operator would leave its metrics unscraped and say nothing.
    after=(PROMETHEUS_STACK,),
    daemons=(
        Daemon(),  # node feature discovery
        Daemon(lambda pool, overrides: "nvidia-operator-validator"),
        Daemon(_device_plugin),
        _unless_off("gfd", "gpu-feature-discovery"),
        _unless_off("dcgmExporter", DCGM_EXPORTER),
        Daemon(lambda pool, overrides: _PARTITIONERS.get(pool.sharing.mode)),
    ),
    upgrades_crds_in_a_hook=True,
)
