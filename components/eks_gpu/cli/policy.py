"""`eks-gpu policy`: the policy pack's rules on what the program declares, with no cloud and no Pulumi CLI."""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Annotated

import typer

from eks_gpu.cli.output import counted, print_findings, print_json
from eks_gpu.cli.stacks import StacksArgument
from eks_gpu.core.findings import Finding
from eks_gpu.core.names import POOL_LABEL
from eks_gpu.core.terminal import printable
from eks_gpu.offline import SECRET_MASK, Rehearsal, RehearsalError, rehearse
from eks_gpu.stackfile.project import Stack, find_stacks
from eks_gpu.stackfile.review import Review, review_stack
from eks_gpu_policies.config import CONFIG_FILE, ConfigError, engine_reads, load_config
from eks_gpu_policies.evaluation import Violation, evaluate
from eks_gpu_policies.resources import Resource
from eks_gpu_policies.values import UNKNOWN
from eks_gpu_policies.workloads import chart_name

_MOST_AT_ONCE = 4  # each rehearsal is a process of some hundred megabytes
_EXPANDED_BY_PROVIDER = (
    "kubernetes:yaml",
    "kubernetes:kustomize",
    "kubernetes:helm.sh/v3:Chart",
    "kubernetes:helm.sh/v4",
)

ConfigOption = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE",
        exists=True,
        dir_okay=False,
        resolve_path=True,
        help=f"Settings to lay over policies/{CONFIG_FILE}, as Pulumi's --policy-pack-config does.",
    ),
]


def policy(
    stacks: StacksArgument = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one line of JSON for each stack.")] = False,
    config: ConfigOption = None,
) -> None:
    """Run the policy rules on stacks, with no cloud. Exits with 1 if a stack breaks a mandatory rule."""
    found = find_stacks(stacks)
    reviews = [review_stack(stack) for stack in found]
    refused = False
    with ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_AT_ONCE)) as pool:
        for stack, declared in zip(found, pool.map(_rehearse, found, reviews), strict=True):
            file, findings = _judge(stack, declared, config)
            refused |= any(finding.severity == "error" for finding in findings)
            if as_json:
                print_json(stack.name, file, findings)
            else:
                print_findings(file, findings)
                _print_verdict(stack, findings)
    if refused:
        raise typer.Exit(1)


def _rehearse(stack: Stack, review: Review) -> Rehearsal | list[Finding]:
    if review.plan is None or review.config is None:
        return review.errors
    try:
        return rehearse(stack, review.plan.spec, review.config)
    except RehearsalError as error:
        return [Finding("error", "program-failed", "", str(error))]


def _judge(stack: Stack, declared: Rehearsal | list[Finding], overlay: Path | None) -> tuple[Path, list[Finding]]:
    """The findings, and the file that they are about."""
    own = stack.project.root / "policies" / CONFIG_FILE
    try:
        config = load_config(*(file for file in (own, overlay) if file and os.path.lexists(file)))
    except ConfigError as error:
        return error.file or own, [Finding("error", "policy-config", *problem) for problem in error.problems]
    if isinstance(declared, list):
        return stack.file, declared
    resources = [
        Resource(
            item.urn,
            item.type,
            item.name,
            {k: _unmasked(v) for k, v in item.inputs.items()},
            item.property_dependencies,
        )
        for item in declared.resources
    ]
    findings = [
        Finding(severity, violation.rule, _key(violation), _message(violation))
        for severity, violation in evaluate(stack.name, resources, config)
    ]
    if overlay and not engine_reads(overlay):
        message = f"Pulumi refuses {overlay.name} as --policy-pack-config. Save it as UTF-8 with no byte order mark."
        findings.append(Finding("warning", "policy-config", "", message))
    locate = stack.read().locate
    return stack.file, [locate(finding) if finding.path else finding for finding in (*findings, *_unseen(resources))]


def _unmasked(value: object) -> object:
    """A secret's value is not to be had here, so it is unknown."""
    if isinstance(value, dict):
        return {key: _unmasked(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_unmasked(item) for item in value]
    return UNKNOWN if value == SECRET_MASK else value


def _unseen(resources: list[Resource]) -> Iterator[Finding]:
    for resource in resources:
        if resource.type.startswith(_EXPANDED_BY_PROVIDER):
            message = "Its provider makes objects that are not checked here. `pulumi preview --policy-pack` sees them."
            yield Finding("warning", "not-checked", "", f"{_title(resource)}: {message}")


def _key(violation: Violation) -> str:
    """The key of the stack file that most likely needs the change. A resource added by hand has none."""
    resource = violation.resource
    if resource is None or not resource.is_ours:
        return ""
    if chart := chart_name(resource):
        return f"helmValues.{chart}"
    if violation.rule == "required-tags":
        return "tags" if resource.is_in("GpuPlatform") else ""
    if resource.kind == "iam.RolePolicyAttachment" and resource.is_in("Cluster"):
        return "cluster.addons"
    if resource.kind == "iam.RolePolicyAttachment" and resource.is_in("Teams"):
        return "cluster.teams"
    if violation.rule == "api-endpoint-restricted":
        return "cluster.apiAccess"
    if pool := resource["labels"][POOL_LABEL].text or resource["metadata"]["labels"][POOL_LABEL].text:
        return f"cpuPools.{pool}" if resource.is_in("CpuNodePool") else f"gpuPools.{pool}"
    if resource.is_in("Triton") and resource["metadata"]["name"].text:
        return f"triton.{resource['metadata']['name'].text.partition('.')[0]}"
    return ""


def _message(violation: Violation) -> str:
    subject = f" {_title(violation.resource)}:" if violation.resource else ""
    return f"[{violation.rule}]{subject} {violation.message}"


def _title(resource: Resource) -> str:
    return f"{resource.type.rpartition(':')[2]} {resource.name}"


def _print_verdict(stack: Stack, findings: list[Finding]) -> None:
    errors = sum(finding.severity == "error" for finding in findings)
    counts = {"error": errors, "warning": len(findings) - errors}
    verdict = ["refused" if errors else "ok", *(counted(count, noun) for noun, count in counts.items() if count)]
    typer.secho(printable(f"{stack.name}: {', '.join(verdict)}"), fg="red" if errors else "green", bold=True)
