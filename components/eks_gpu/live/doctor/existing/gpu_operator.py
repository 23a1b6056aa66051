"""Whether the cluster's own GPU Operator or device plugin would give a pool its slots."""

import json
import shlex
from collections.abc import Iterator

import yaml

from eks_gpu.core.versions import GPU_OPERATOR
from eks_gpu.live.doctor.existing.clashes import DEVICE_PLUGIN
from eks_gpu.live.doctor.existing.inhabitants import Inhabitants
from eks_gpu.live.results import Check, Result
from eks_gpu.plan.addons.cluster_policy import CLUSTER_POLICY
from eks_gpu.plan.pools import nvidia
from eks_gpu.plan.pools.pool import PoolPlan


def check_owners_plugin(there: Inhabitants, pool: PoolPlan) -> Iterator[Result]:
    check = Check("gpu-operator", f"pool {pool.name}")
    policy = there.api.find(f"/apis/nvidia.com/v1/clusterpolicies/{CLUSTER_POLICY}")
    operators = there.others(there.deployments, GPU_OPERATOR.name)
    plugins = there.others(there.daemon_sets, DEVICE_PLUGIN)
    fix = "or remove `install.gpuOperator`."
    if (plugins or not (policy and operators)) and not any(plugin.runs_on(pool) for plugin in plugins):
        taints = ", ".join(taint.key for taint in pool.taints)
        yield check.failed(f"No device plugin would run on its nodes. Let yours tolerate {taints}, {fix}")
        return
    spec = policy["spec"] if policy and operators else {}
    file = nvidia.plugin_config_name(pool.sharing)
    configs = spec.get("devicePlugin", {}).get("config", {}).get("name")
    if not configs:
        yield (
            check.ok("The cluster's device plugin would run on its nodes.")
            if pool.sharing.mode == "whole"
            else check.failed(f"Sharing needs a GPU Operator with a `devicePlugin.config.name`. Give yours one, {fix}")
        )
        return
    home, wanted = operators[0].namespace, nvidia.plugin_configs([pool.sharing])[file]
    failures = []
    if file not in _data(there, home, configs):
        patch = json.dumps({"data": {file: wanted}})
        command = shlex.join(["kubectl", "-n", home, "patch", "configmap", configs, "--type=merge", "--patch", patch])
        failures.append(
            check.failed(f"Its nodes ask for the file {file}, which {home}/{configs} lacks. Add it:", command)
        )
    if pool.sharing.mode == "mig":
        layout, layouts = nvidia.mig_layout_name(pool.sharing), spec.get("migManager", {}).get("config", {}).get("name")
        if layout not in _data(there, home, layouts).get("config.yaml", ""):
            entry = yaml.safe_dump(
                {layout: nvidia.mig_config([pool.sharing])["mig-configs"][layout]}, default_flow_style=True, width=999
            )
            failures.append(
                check.failed(f"Your MIG manager lacks its layout. Add this to `mig-configs`: {entry.strip()}")
            )
    yield from failures or [check.ok(f"{home}/{configs} has the file {file}, which its nodes ask for.")]


def _data(there: Inhabitants, namespace: str, name: str | None) -> dict[str, str]:
    found = name and there.api.find(f"/api/v1/namespaces/{namespace}/configmaps/{name}")
    return dict(found.get("data") or {}) if found else {}
