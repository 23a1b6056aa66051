"""The pod of a Triton service."""

from collections.abc import Mapping
from typing import cast

import pulumi
from pulumi_kubernetes.core import v1 as core
from pulumi_kubernetes.meta import v1 as meta

from eks_gpu.core.names import GENERATION_LABEL
from eks_gpu.core.versions import AWS_CLI_IMAGE
from eks_gpu.plan.serving import ServicePlan
from eks_gpu.plan.serving.api_key import KEY_VARIABLE
from eks_gpu.plan.serving.engines import ENGINES, sync_command
from eks_gpu.plan.serving.groups import ADDRESS_VARIABLE, FABRIC_CONTAINER, JOINED_FILE, WORKER_APP, Group
from eks_gpu.plan.serving.launch import HOME, REPOSITORY_VARIABLE
from eks_gpu.plan.serving.local_copy import COPY_CONTAINER, LOCAL_REPOSITORY, copy_command
from eks_gpu.plan.serving.pod_resources import PodResources
from eks_gpu.resources.serving.model_access import ModelSource
from eks_gpu.resources.storage.claim import Claim

_APP = "app.kubernetes.io/name"
_USER = 1000  # triton-server in NVIDIA's images
_PROBE_SECONDS = 5
_CONFINED: core.SecurityContextArgsDict = {
    "allow_privilege_escalation": False,
    "read_only_root_filesystem": True,
    "capabilities": {"drop": ["ALL"]},
}


def selector(plan: ServicePlan) -> dict[str, str]:
    """A Deployment's selector cannot change, so nothing may ever be added here."""
    return {_APP: "triton", "app.kubernetes.io/instance": plan.name}


def every_pod(plan: ServicePlan) -> meta.LabelSelectorArgsDict:
    """`selector` leaves a group's workers out."""
    if plan.group is None:
        return {"match_labels": selector(plan)}
    return {
        "match_labels": {key: value for key, value in selector(plan).items() if key != _APP},
        "match_expressions": [{"key": _APP, "operator": "In", "values": [selector(plan)[_APP], WORKER_APP]}],
    }


def pod_template(
    plan: ServicePlan,
    *,
    models: ModelSource,
    secret_name: pulumi.Input[str] | None,
    knows_its_nodes: bool,
    claims: Mapping[str, Claim] | None = None,
    is_worker: bool = False,
) -> core.PodTemplateSpecArgsDict:
    volumes = _volumes(plan) | _claimed(plan, claims or {})
    scheduling = plan.pool.scheduling
    # It takes the pods to a pool's successor by a rollout, before the old nodes are drained.
    generation = plan.pool.identity.generation
    container = _container(plan, models, secret_name, volumes)
    if is_worker and plan.group:
        container = _worker(container, plan.group)
    spec: core.PodSpecArgsDict = {
        "service_account_name": plan.name,
        # IRSA mounts a token of its own; Triton has no use for the Kubernetes API.
        "automount_service_account_token": False,
        # A Service named vllm would set VLLM_PORT, which vLLM takes for its own setting.
        "enable_service_links": False,
        "node_selector": scheduling.node_selector | ({GENERATION_LABEL: generation} if knows_its_nodes else {}),
        "tolerations": cast("list[core.TolerationArgsDict]", scheduling.tolerations),
        "topology_spread_constraints": [
            {
                "topology_key": key,
                "max_skew": 1,
                # A preference: a GPU node is too dear to start only for spreading.
                "when_unsatisfiable": "ScheduleAnyway",
                "label_selector": {"match_labels": selector(plan)},
                "match_label_keys": ["pod-template-hash"],
            }
            for key in ("kubernetes.io/hostname", "topology.kubernetes.io/zone")
        ],
        "termination_grace_period_seconds": plan.grace_seconds,
        "security_context": {
            "run_as_non_root": True,
            "run_as_user": _USER,
            "run_as_group": _USER,
            "fs_group": _USER,
            "seccomp_profile": {"type": "RuntimeDefault"},
        },
        "containers": [container],
        "volumes": list({volume["name"]: volume for volume in volumes.values()}.values()),  # one may have two paths
    }
    if not knows_its_nodes:  # those that a user made have no such label
        spec["affinity"] = _preferring(generation)
    if plan.launch.copies_models:
        spec["init_containers"] = [*_fabric_check(plan, container), *_preparing(plan, models, secret_name, volumes)]
    if plan.group:
        del spec["topology_spread_constraints"]  # each pod fills a node, and a group is fastest in one zone
    labels = selector(plan) | ({_APP: WORKER_APP} if is_worker else {})
    return {"metadata": {"labels": labels, "annotations": _eviction(plan)}, "spec": spec}


def _preferring(generation: str) -> core.AffinityArgsDict:
    newest: core.PreferredSchedulingTermArgsDict = {
        "weight": 100,
        "preference": {"match_expressions": [{"key": GENERATION_LABEL, "operator": "In", "values": [generation]}]},
    }
    return {"node_affinity": {"preferred_during_scheduling_ignored_during_execution": [newest]}}


def _eviction(plan: ServicePlan) -> dict[str, str]:
    # Either way the answer is explicit, since emptyDir volumes would pin the node. A pod that may be the service's only
    # one is not moved to save a node; this does not hold up a drain.
    # Nor is one of a group: it fills its node, and would take the others with it.
    may_move = plan.spec.replicas.min > 1 and plan.group is None
    return {"cluster-autoscaler.kubernetes.io/safe-to-evict": "true" if may_move else "false"}


def _volumes(plan: ServicePlan) -> dict[str, core.VolumeArgsDict]:
    """By mount path. Given an s3:// address, Triton copies its models to /tmp."""
    volumes: dict[str, core.VolumeArgsDict] = {
        "/tmp": {"name": "tmp", "empty_dir": {}},
        HOME: {"name": "home", "empty_dir": {}},
    }
    if plan.launch.copies_models:
        volumes[LOCAL_REPOSITORY] = {"name": "models", "empty_dir": {}}
    if plan.engines:
        volumes[ENGINES] = {"name": "engines", "empty_dir": {}}
    if size := plan.pod.shared_memory_mib:
        volumes["/dev/shm"] = {"name": "shm", "empty_dir": {"medium": "Memory", "size_limit": _mebibytes(size)}}
    return volumes


def _claimed(plan: ServicePlan, claims: Mapping[str, Claim]) -> dict[str, core.VolumeArgsDict]:
    """By mount path. Outside a platform, a name in `volumes` is that of a claim in the service's namespace."""
    volumes: dict[str, core.VolumeArgsDict] = {}
    for path, name in sorted(plan.spec.volumes.items()):
        claim = claims.get(name) or Claim(name)
        source: core.PersistentVolumeClaimVolumeSourceArgsDict = {"claim_name": claim.name}
        if claim.read_only:
            source["read_only"] = True
        volumes[path] = {"name": f"storage-{name}", "persistent_volume_claim": source}
    return volumes


def _container(
    plan: ServicePlan,
    models: ModelSource,
    secret_name: pulumi.Input[str] | None,
    volumes: Mapping[str, core.VolumeArgsDict],
) -> core.ContainerArgsDict:
    pod, launch = plan.pod, plan.launch
    starter, devices = (plan.group.member_arguments(), plan.group.devices) if plan.group else ([], {})
    live: core.HTTPGetActionArgsDict = {"port": launch.health.port, "path": launch.health.live}
    ready: core.HTTPGetActionArgsDict = {"port": launch.health.port, "path": launch.health.ready}
    container: core.ContainerArgsDict = {
        "name": "triton",
        "image": plan.image,
        # In `args` with no `command`, the server runs behind NVIDIA's entrypoint.
        "args": models.url.apply(lambda url: [*starter, *launch.args(url)]),
        "env": _environment(plan, models, secret_name),
        "ports": [{"name": name, "container_port": port} for name, port in launch.ports.items()],
        "resources": _resources(pod, {pod.slot.resource: str(pod.slots), **devices}),
        "startup_probe": _probe(live, plan.startup_seconds),
        "readiness_probe": _probe(ready, 15),
        "liveness_probe": _probe(live, 60),
        "lifecycle": {"pre_stop": {"sleep": {"seconds": plan.drain_seconds}}},
        "termination_message_policy": "FallbackToLogsOnError",
        "security_context": _CONFINED,
        "volume_mounts": [{"name": volume["name"], "mount_path": path} for path, volume in volumes.items()],
    }
    if launch.command:
        container["command"] = list(launch.command)
    return container


def _worker(leader: core.ContainerArgsDict, group: Group) -> core.ContainerArgsDict:
    """It serves no caller, so it has neither ports nor the key. Its leader's probes judge the whole group."""
    variables = cast("list[core.EnvVarArgsDict]", leader["env"])
    return {
        **_beside(leader, "vllm", group.member_arguments()),
        "env": [variable for variable in variables if variable["name"] != KEY_VARIABLE],
        # One that still waits for its group must not hold up a drain.
        "readiness_probe": {"exec_": {"command": ["test", "-e", JOINED_FILE]}, "timeout_seconds": _PROBE_SECONDS},
    }


def _fabric_check(plan: ServicePlan, server: core.ContainerArgsDict) -> list[core.ContainerArgsDict]:
    group = plan.group
    return [_beside(server, FABRIC_CONTAINER, group.fabric_check_arguments())] if group and group.efa_devices else []


def _beside(server: core.ContainerArgsDict, name: str, arguments: list[str]) -> core.ContainerArgsDict:
    """Another program in the server's surroundings. The kubelet hands an init container's devices on to the server."""
    return {
        "name": name,
        "image": server["image"],
        "args": arguments,
        "env": server["env"],
        "resources": server["resources"],
        "termination_message_policy": "FallbackToLogsOnError",
        "security_context": _CONFINED,
        "volume_mounts": server["volume_mounts"],
    }


def _preparing(
    plan: ServicePlan,
    models: ModelSource,
    secret_name: pulumi.Input[str] | None,
    volumes: Mapping[str, core.VolumeArgsDict],
) -> list[core.ContainerArgsDict]:
    variables = _environment(plan, models, secret_name)

    def aws_cli(name: str, command: pulumi.Output[list[str]], folder: str) -> core.ContainerArgsDict:
        return {
            "name": name,
            "image": plan.mirror.image(AWS_CLI_IMAGE),
            "command": command,
            # It reaches S3 as the server would have, and sees none of the server's other secrets.
            "env": [one for one in variables if one["name"] == "HOME" or str(one["name"]).startswith("AWS_")],
            # A pod is placed by the larger of this and the server's request, so the same amounts cost nothing.
            "resources": _resources(plan.pod, {}),
            "termination_message_policy": "FallbackToLogsOnError",
            "security_context": _CONFINED,
            # The CLI keeps the role's credentials under its home folder.
            "volume_mounts": [{"name": volumes[path]["name"], "mount_path": path} for path in ("/tmp", HOME, folder)],
        }

    copy = aws_cli(COPY_CONTAINER, models.url.apply(copy_command), LOCAL_REPOSITORY)
    if not (plan.engines and (cache := models.engine_cache) is not None):
        return [copy]
    build = _beside(_container(plan, models, secret_name, volumes), "build-engines", plan.engines.build_arguments())
    fetch = aws_cli("fetch-engines", cache.apply(lambda url: sync_command(url, ENGINES)), ENGINES)
    save = aws_cli("save-engines", cache.apply(lambda url: sync_command(ENGINES, url)), ENGINES)
    return [copy, fetch, build, save]


def _resources(pod: PodResources, devices: Mapping[str, str]) -> core.ResourceRequirementsArgsDict:
    # No CPU limit, which would only throttle, and none for disk, which would evict a pod that has room.
    limits = {**devices, "memory": _mebibytes(pod.memory_mib)}
    cpu = f"{pod.cpu_millis}m" if pod.cpu_millis % 1000 else str(pod.cpu_millis // 1000)
    return {"requests": {**limits, "cpu": cpu, "ephemeral-storage": _mebibytes(pod.disk_mib)}, "limits": limits}


def _environment(
    plan: ServicePlan, models: ModelSource, secret_name: pulumi.Input[str] | None
) -> list[core.EnvVarArgsDict]:
    plain: dict[str, pulumi.Input[str]] = {
        REPOSITORY_VARIABLE: models.url.apply(plan.launch.repository),
        "AWS_DEFAULT_REGION": models.region,
        "AWS_REGION": models.region,
        **plan.launch.env,
    }
    variables: list[core.EnvVarArgsDict] = [{"name": name, "value": value} for name, value in plain.items()]
    if plan.group:
        variables.append({"name": ADDRESS_VARIABLE, "value_from": {"field_ref": {"field_path": "status.podIP"}}})
    if secret_name is not None:
        for name in sorted(plan.launch.secret_env):
            variables.append({"name": name, "value_from": {"secret_key_ref": {"name": secret_name, "key": name}}})
    return variables


def _probe(action: core.HTTPGetActionArgsDict, patience_seconds: int) -> core.ProbeArgsDict:
    return {
        "http_get": action,
        "period_seconds": _PROBE_SECONDS,
        # A saturated server is slow to answer, and taking it away would overload the rest.
        "timeout_seconds": _PROBE_SECONDS,
        "failure_threshold": patience_seconds // _PROBE_SECONDS,
    }


def _mebibytes(amount: int) -> str:
    """In the form that the API server gives back, so that a refresh shows no difference."""
    return f"{amount}Mi" if amount % 1024 else f"{amount // 1024}Gi"
