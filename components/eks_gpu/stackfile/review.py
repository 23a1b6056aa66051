"""All of a configuration's problems at once: what the models refuse, then what the planners refuse in the rest."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from eks_gpu.core.findings import Finding, Report
from eks_gpu.plan.platform import PlatformPlan, plan_platform
from eks_gpu.spec.pool import CpuPoolSpec, GpuPoolSpec
from eks_gpu.stackfile.engine_config import KeyPath, StackConfig
from eks_gpu.stackfile.plain_text import check_comments, check_config, without_secrets
from eks_gpu.stackfile.project import Stack
from eks_gpu.stackfile.reading import REGION_KEY, Reading, read_config

# A key that cannot be read is planned at its default. These findings can come of that default, though they are reported
# at another key. A leading dot marks a key of the finding's own pool or service.
DERIVED_FROM = {
    "unknown-zone": "region",
    "not-in-region": "region",
    "no-subnet": "region network",
    "service-cidr": "network",
    "few-addresses": "gpuPools cpuPools cluster",
    "security-group-vpc": "network",
    "wrong-partition": "region",
    "key-region": "region",
    "system-room": "helmValues cluster.addons",
    "over-budget": "gpuPools cpuPools network cluster monitoring storage",
    "near-budget": "gpuPools cpuPools network cluster monitoring storage",
    "ami-release": "cluster.version .version",
    "version-skew": "cluster.version",
    "pool-held-back": "cluster.version",
    "max-unavailable": ".nodes .provisioner",
    "capacity-list": ".provisioner",
    "karpenter-version": "install",
    "no-karpenter-yet": "cluster.existing",
    "unused-switch": "gpuPools cpuPools triton install",
    "no-teams": "cluster.teams",
    "nothing-to-borrow": "cluster.teams",
    "needs-training": "install.training",
    "quota-oversold": ".sharing",
    "pool-too-small": ".replicas",
    "tight-packing": ".replicas",
    "update-has-gap": ".replicas",
    "update-may-wait": ".replicas",
    "autoscaling-unused": ".replicas",
    "little-memory": ".memory .gpus",
    "shared-memory-too-large": ".memory .gpus",
    "gpu-memory-too-large": ".gpus",
    "image-gpu": ".image .tritonVersion .backend",
    "image-driver": ".image .tritonVersion .backend",
    "wrong-backend": ".image",
    "unknown-backend": ".image",
    "not-a-flag": ".command",
    "reserved-flag": ".command",
    "risky-flag": ".command .api",
    "openai-needs-llm": ".backend",
    "openai-tokenizer": ".args .command",
    "openai-flag": ".command .image .tritonVersion",
    "key-release": ".command .image .tritonVersion .backend",
    "key-flag": ".command .api",
    "callers-in-vpc": "network .apiKey",
    "unknown-namespace": "cluster.teams triton",
    "policy-unenforced": "cluster.networkPolicy",
    "owners-driver": "install",
    "alertmanager-open": "cluster.networkPolicy triton",
    "model-path": ".command .image .api .optimize .volumes",
    "unknown-storage": "storage",
    "unused-storage": "triton",
    "unknown-team": "cluster.teams",
    "lustre-zone": "gpuPools cpuPools network",
    "file-system-vpc": "network",
    "storage-key": ".type .id",
    "unused-values": "gpuPools triton",
    "not-installed": "install",
    "no-operator-yet": "cluster.existing",
    "api-access": "cluster.existing",
    "admins-required": "cluster.existing",
    "vllm-gpus": ".args .command .nodes",
    "nodes-backend": ".backend",
    "nodes-gpus": ".gpus",
    "nodes-image": ".image .env",
    "nodes-release": ".image .tritonVersion",
    "vllm-kind": ".image .tritonVersion .args .command",
    "gpu-number": ".args .command",
    "llm-memory": ".gpus .nodes .args .command",
    "vllm-memory": ".gpus .args",
    "load-flags": ".command",
    "unknown-flag": ".command .api .image .tritonVersion",
    "requirements-unused": ".image .command",
    "optimize-backend": ".image",
    "needs-registry": "registry",
    "needs-internet": "region helmValues .image .command .env .secretEnv",
    "vllm-metrics": ".image .tritonVersion",
    "public-without-authentication": ".expose .apiKey",
    "https-certificate": ".expose",
    "balancer-conflict": "triton",
    "certificate-region": "region",
}


class Review(NamedTuple):
    """`plan`, and with it `plan.spec`, is there exactly when there is no error."""

    config: StackConfig | None
    plan: PlatformPlan | None
    findings: tuple[Finding, ...]

    @property
    def errors(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity == "error"]


def review_stack(stack: Stack) -> Review:
    """Findings come with their lines, in the file's order."""
    file = stack.read()
    if file.config is None:
        return Review(None, None, file.findings)
    review = review_config(file.config, root=stack.project.root)
    comments = check_comments(stack.file, file.config)
    findings = sorted(
        map(file.locate, (*file.findings, *review.findings, *comments)), key=lambda finding: finding.line or 0
    )
    review = review._replace(findings=tuple(findings))
    return review._replace(plan=None) if review.errors else review


def review_config(config: StackConfig, *, root: Path) -> Review:
    report = Report()
    reading = read_config(config, report)
    plan = None
    if reading.damaged:
        report.findings.extend(_findings_in_the_rest(reading, root))
    else:
        plan = plan_platform(reading.spec, report, root=root)
    check_config(config, reading.spec, report)
    findings = tuple(
        replace(found, path=REGION_KEY) if found.path == "region" and found.code != "unknown-key" else found
        for found in without_secrets(report.findings, config)
    )
    return Review(config, None if report.errors else plan, findings)


def _findings_in_the_rest(reading: Reading, root: Path) -> Iterator[Finding]:
    spec, damaged = reading.spec, reading.damaged
    pools = {path[1] for path in damaged if path[0] == "gpuPools" and path[1:] and path[1]}
    if ("gpuPools",) in damaged:
        pools = {service.pool for service in spec.triton.values()}
        pools |= {name for team in spec.cluster.teams.values() for name in team.pools}
    cpu_pools = {path[1] for path in damaged if path[0] == "cpuPools" and path[1:] and path[1]}
    if ("cpuPools",) in damaged:
        cpu_pools = {name for team in spec.cluster.teams.values() for name in team.cpu_pools}
    places = [*(f"gpuPools.{name}" for name in pools), *(f"cpuPools.{name}" for name in cpu_pools)]

    # A damaged pool is planned for its own findings. The rest is planned with that pool refused, since planners keep
    # quiet about what runs on a refused pool.
    own, others = Report(), Report()
    if places:
        plan_platform(spec, own, root=root)
    refused = dict.fromkeys(pools, GpuPoolSpec(instance_type="unreadable"))
    refused_cpu = dict.fromkeys(cpu_pools, CpuPoolSpec(instance_type="unreadable"))
    with_refused = {"gpu_pools": spec.gpu_pools | refused, "cpu_pools": spec.cpu_pools | refused_cpu}
    plan_platform(spec.model_copy(update=with_refused), others, root=root)
    findings = [f for f in own.findings if any(_within(f.path, place) for place in places)]
    findings += [f for f in others.findings if not any(_within(f.path, place) for place in places)]
    for finding in findings:
        if not any(_follows(finding, path) for path in damaged):
            yield finding


def _follows(finding: Finding, damaged: KeyPath) -> bool:
    """Whether a finding may be due only to a setting that was left out. If it is not, the next run shows it."""
    # A pool's `hardware` bears on all of its keys, and the network's keys on each other.
    whole = damaged[0] == "network" or damaged[::2] in (("gpuPools", "hardware"), ("cpuPools", "hardware"))
    place = ".".join(damaged[:-1] if whole and damaged[1:] else damaged)
    owner = ".".join(finding.path.split(".")[:2])
    sources = [owner + key if key[0] == "." else key for key in DERIVED_FROM.get(finding.code, "").split()]
    return any(_within(path, place) or _within(place, path) for path in (finding.path, *sources))


def _within(path: str, place: str) -> bool:
    return f"{path}.".startswith(f"{place}.")
