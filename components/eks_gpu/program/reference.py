"""A typed view of a platform's stack outputs, for the programs of other teams."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import pulumi
import pulumi_kubernetes as k8s

from eks_gpu.hardware.mig import canonical_name
from eks_gpu.program.outputs import OUTPUTS_VERSION, CpuPoolOutputs, PoolOutputs, SlotOutputs
from eks_gpu.program.training_outputs import TrainingOutputs
from eks_gpu.resources.cluster.provider import cluster_provider

_T = TypeVar("_T")
_NESTED = "eksGpu"  # a program that uses the component package exports all the outputs as this one


@dataclass(frozen=True)
class PodScheduling:
    """The first three go into the pod's spec, and `resources` into the container that uses the GPU."""

    node_selector: pulumi.Output[dict[str, str]]
    tolerations: pulumi.Output[list[Any]]
    priority_class_name: pulumi.Output[str]
    resources: pulumi.Output[Any]


class PoolReference:
    """One GPU pool of a referenced platform."""

    def __init__(self, name: str, outputs: pulumi.Output[PoolOutputs]) -> None:
        self._name, self._outputs = name, outputs
        self.instance_type: pulumi.Output[str] = outputs.apply(lambda pool: pool["instanceType"])
        self.sharing: pulumi.Output[str] = outputs.apply(lambda pool: pool["sharing"])
        self.efa_per_node: pulumi.Output[int] = outputs.apply(lambda pool: int(pool["efaPerNode"]))
        self.slots_per_node: pulumi.Output[dict[str, int]] = outputs.apply(
            lambda pool: {slot["resource"]: int(slot["perNode"]) for slot in pool["slots"]}
        )

    def scheduling(self, *, profile: str | None = None, gpus: int = 1) -> PodScheduling:
        """What lands a pod on this pool. `profile` picks a MIG instance, and `gpus` counts whole GPUs."""

        def resources(pool: PoolOutputs) -> dict[str, dict[str, str]]:
            slot = self._slot(pool, profile)
            most = int(slot["perNode"]) if pool["sharing"] == "whole" else 1
            if not 1 <= gpus <= most:
                allowed = f"1 to {most} GPUs" if most > 1 else "exactly one slot"
                raise pulumi.RunError(f"A pod on the pool {self._name} takes {allowed}, not {gpus}.")
            return {"limits": {slot["resource"]: str(gpus)}, "requests": {slot["resource"]: str(gpus)}}

        return PodScheduling(
            node_selector=self._outputs.apply(lambda pool: pool["nodeSelector"]),
            tolerations=self._outputs.apply(lambda pool: pool["tolerations"]),
            priority_class_name=self._outputs.apply(lambda pool: pool["priorityClassName"]),
            resources=self._outputs.apply(resources),
        )

    def _slot(self, pool: PoolOutputs, profile: str | None) -> SlotOutputs:
        slots = {slot["profile"]: slot for slot in pool["slots"]}
        if profile is None and len(slots) == 1:
            return pool["slots"][0]
        if pool["sharing"] != "mig":
            raise pulumi.RunError(f"The pool {self._name} has no MIG profiles. Leave `profile` out.")
        if profile is None:
            raise pulumi.RunError(f"The pool {self._name} has several profiles. Pass one of: {', '.join(slots)}.")
        return _pick(slots, canonical_name(profile) or profile, "profile", f"The pool {self._name}")


class CpuPoolReference:
    """One CPU pool of a referenced platform. A pod needs both its `node_selector` and its `tolerations`."""

    def __init__(self, outputs: pulumi.Output[CpuPoolOutputs]) -> None:
        self.instance_type: pulumi.Output[str] = outputs.apply(lambda pool: pool["instanceType"])
        self.architecture: pulumi.Output[str] = outputs.apply(lambda pool: pool["architecture"])
        self.node_selector: pulumi.Output[dict[str, str]] = outputs.apply(lambda pool: pool["nodeSelector"])
        self.tolerations: pulumi.Output[list[Any]] = outputs.apply(lambda pool: pool["tolerations"])


class TeamReference:
    """One team of a referenced platform. Without `policies`, its role and its service account are empty."""

    def __init__(self, outputs: pulumi.Output[dict[str, Any]]) -> None:
        self.namespace: pulumi.Output[str] = outputs["namespace"]
        self.role_arn: pulumi.Output[str] = outputs.apply(lambda team: team.get("roleArn", ""))
        self.service_account: pulumi.Output[str] = outputs.apply(lambda team: team.get("serviceAccount", ""))


class TritonReference:
    """One Triton service of a referenced platform. An endpoint that it lacks is empty."""

    def __init__(self, outputs: pulumi.Output[dict[str, str]]) -> None:
        self.namespace: pulumi.Output[str] = outputs["namespace"]
        self.http_endpoint: pulumi.Output[str] = outputs["httpEndpoint"]
        self.grpc_endpoint: pulumi.Output[str] = outputs["grpcEndpoint"]
        self.openai_endpoint: pulumi.Output[str] = outputs["openaiEndpoint"]
        self.https_endpoint: pulumi.Output[str] = outputs.apply(lambda known: known.get("httpsEndpoint", ""))
        self.load_balancer_hostname: pulumi.Output[str] = outputs["loadBalancerHostname"]


class TrainingReference:
    """The runtimes and queues of a referenced platform."""

    def __init__(self, stack: str, outputs: pulumi.Output[Mapping[str, Any]]) -> None:
        def training(known: Mapping[str, Any]) -> Any:
            if not known.get("training", {}).get("runtimes"):
                raise pulumi.RunError(f"The stack {stack} has no training. Its owner can set `install.training`.")
            return known["training"]

        self._owner = f"The stack {stack}"
        self._outputs: pulumi.Output[TrainingOutputs] = outputs.apply(training)

    def runtime(self, pool: str, *, profile: str | None = None) -> pulumi.Output[str]:
        """For a TrainJob's `runtimeRef.name`. `profile` picks one of a MIG pool's."""
        return self._outputs.apply(lambda it: _pick_runtime(it["runtimes"], pool, profile, "GPU pool", self._owner))

    def queue(self, team: str) -> pulumi.Output[str]:
        """The LocalQueue in the team's namespace, for the label `kueue.x-k8s.io/queue-name`."""
        return self._outputs.apply(lambda it: _pick(it["queues"], team, "queue for", self._owner)["localQueue"])


class PlatformReference:
    """The platform that the stack `<organization>/<project>/<stack>` deployed."""

    def __init__(self, stack: str, opts: pulumi.ResourceOptions | None = None) -> None:
        self._stack = stack
        self._provider: k8s.Provider | None = None
        self._reference = pulumi.StackReference(stack, opts=opts)
        self._checked = pulumi.Output.unsecret(self._reference.outputs).apply(self._check_version)
        self.region: pulumi.Output[str] = self._output("region")
        self.cluster_name: pulumi.Output[str] = self._output("clusterName")
        self.cluster_arn: pulumi.Output[str] = self._output("clusterArn")
        self.cluster_endpoint: pulumi.Output[str] = self._output("clusterEndpoint")
        self.oidc_provider_arn: pulumi.Output[str] = self._output("oidcProviderArn")
        self.oidc_issuer: pulumi.Output[str] = self._output("oidcIssuer")
        self.kubeconfig: pulumi.Output[str] = self._output("kubeconfig")
        self.vpc_id: pulumi.Output[str] = self._output("vpcId")
        self.private_subnet_ids: pulumi.Output[list[str]] = self._output("privateSubnetIds")
        self.cluster_security_group_id: pulumi.Output[str] = self._output("clusterSecurityGroupId")
        self.prometheus_url: pulumi.Output[str] = self._output("prometheusUrl")

    def kubernetes_provider(self) -> k8s.Provider:
        """A provider for the platform's cluster that signs in with the caller's own AWS identity."""
        if self._provider is None:
            self._provider = cluster_provider(
                self._stack,
                kubeconfig=self.kubeconfig,
                cluster_name=self.cluster_name,
                identifier=pulumi.Output.concat(self.cluster_arn, " ", self.cluster_endpoint),
                opts=None,
            )
        return self._provider

    def pool(self, name: str) -> PoolReference:
        def gpu_pool(outputs: Mapping[str, Any]) -> pulumi.Output[Any]:
            if name in outputs.get("cpuPools", {}):
                raise pulumi.RunError(f"The pool {name} has no GPU. Use `cpu_pool({name!r})`.")
            return self._entry("pools", name, "pool")

        return PoolReference(name, self._checked.apply(gpu_pool))

    def cpu_pool(self, name: str) -> CpuPoolReference:
        # A platform that an older eks-gpu deployed has no such output.
        pools = self._checked.apply(lambda outputs: outputs.get("cpuPools", {}))
        return CpuPoolReference(pools.apply(lambda found: _pick(found, name, "CPU pool", f"The stack {self._stack}")))

    def team(self, name: str) -> TeamReference:
        return TeamReference(self._entry("teams", name, "team"))

    def training(self) -> TrainingReference:
        return TrainingReference(self._stack, self._checked)

    def triton(self, name: str) -> TritonReference:
        return TritonReference(self._entry("triton", name, "Triton service"))

    def kserve_runtime(self, pool: str, *, profile: str | None = None) -> pulumi.Output[str]:
        """The `runtime` that lands an InferenceService on this pool. `profile` picks a MIG instance."""
        owner = f"The stack {self._stack}"

        def pick(outputs: Mapping[str, Any]) -> str:
            if not (runtimes := outputs.get("kserveRuntimes")):
                raise pulumi.RunError(f"{owner} has no KServe runtime. Give it `install: {{kserve: true}}`.")
            return _pick_runtime(runtimes, pool, profile, "KServe runtime for a pool", owner)

        return self._checked.apply(pick)

    def _entry(self, output: str, name: str, kind: str) -> pulumi.Output[Any]:
        return self._output(output).apply(lambda entries: _pick(entries, name, kind, f"The stack {self._stack}"))

    def _output(self, key: str) -> pulumi.Output[Any]:
        require = self._reference.require_output
        return self._checked.apply(lambda _: require(_NESTED)[key] if self._is_nested else require(key))

    def _check_version(self, outputs: Mapping[str, Any]) -> Mapping[str, Any]:
        self._is_nested = "outputsVersion" not in outputs and isinstance(outputs.get(_NESTED), Mapping)
        outputs = outputs[_NESTED] if self._is_nested else outputs
        version = outputs.get("outputsVersion")
        if version is None:
            found = f"Its outputs are: {', '.join(sorted(outputs))}." if outputs else "It has no outputs."
            raise pulumi.RunError(
                f"The stack {self._stack} holds no deployed eks-gpu platform. {found} Deploy it, or name another."
                f" A program that uses the package must export `stackOutputs` as `{_NESTED}`."
            )
        if version > OUTPUTS_VERSION:
            raise pulumi.RunError(
                f"The stack {self._stack} has outputs of version {version:g}, and this eks-gpu reads up to"
                f" {OUTPUTS_VERSION}. Upgrade eks-gpu."
            )
        return outputs


def _pick(entries: Mapping[str, _T], name: str, kind: str, owner: str) -> _T:
    if name not in entries:
        raise pulumi.RunError(f"{owner} has no {kind} {name!r}. It has: {', '.join(sorted(entries)) or 'none'}.")
    return entries[name]


def _pick_runtime(runtimes: Mapping[str, Any], pool: str, profile: str | None, kind: str, owner: str) -> str:
    """Of KServe's runtimes or of training's, which both have one for each pool and MIG profile."""
    pools: dict[str, dict[str, str]] = {}
    for name, runtime in runtimes.items():
        pools.setdefault(runtime["pool"], {})[runtime["profile"]] = name
    by_profile = _pick(pools, pool, kind, owner)
    if profile is None and len(by_profile) == 1:
        return next(iter(by_profile.values()))
    if profile and (found := by_profile.get(canonical_name(profile) or profile)):
        return found
    fix = "Leave `profile` out." if "" in by_profile else f"Pass one of these as `profile`: {', '.join(by_profile)}."
    raise pulumi.RunError(f"No single runtime of the pool {pool} has the profile {profile!r}. {fix}")
