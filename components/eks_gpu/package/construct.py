"""Makes a GpuPlatform for a program in another language."""

from pathlib import Path
from typing import Any

import pulumi
from pulumi.provider import ConstructResult
from pulumi.runtime import config as runtime_config

from eks_gpu.core.findings import Finding, RefusedError
from eks_gpu.core.terminal import printable
from eks_gpu.package.arguments import Arguments
from eks_gpu.package.aws_provider import adopt_settings
from eks_gpu.package.review import review_arguments
from eks_gpu.package.schema import PLATFORM, STACK_OUTPUTS
from eks_gpu.program.outputs import PlatformOutputs
from eks_gpu.program.platform import GpuPlatform
from eks_gpu.resources.found_cluster import own_state
from eks_gpu.stackfile.engine_config import StackConfig
from eks_gpu.stackfile.project import ProjectError, find_project

_NOT_KNOWN = (
    "This comes from a resource that is yet to be created or changed, and the platform cannot be planned without it."
    " Pulumi would take the platform's resources for deleted. Deploy that resource first, and then refer to it here."
)


def construct_platform(
    name: str, arguments: Arguments, options: pulumi.ResourceOptions, *, aws_provider_urn: str | None
) -> ConstructResult:
    if aws_provider_urn and not adopt_settings(dict(options.providers or {})["aws"], aws_provider_urn):  # type: ignore[arg-type]
        return _deferred(name, ["providers.aws"], options)
    values, root = runtime_config.CONFIG.get(), _project_root()
    stack = StackConfig(values, frozenset(filter(runtime_config.is_config_secret, values)), pulumi.get_project())
    reviewed = review_arguments(arguments, stack, root=root)
    if reviewed.spec is None:
        return _deferred(name, reviewed.unknown, options)
    given: dict[str, Any] = {key: pulumi.UNKNOWN if text is None else text for key, text in reviewed.secrets.items()}
    secrets: dict[str, pulumi.Output[str]] = {
        key: pulumi.Output.secret(pulumi.Output.from_input(value)) for key, value in given.items()
    }
    platform = GpuPlatform(name, reviewed.spec, secrets=secrets, root=root, opts=options)
    return ConstructResult(platform.urn, {**platform.outputs, STACK_OUTPUTS: dict(platform.outputs)})


def _project_root() -> Path:
    """The engine starts a plugin in the program's folder, which `main` may put below the project's."""
    try:
        return find_project().root
    except ProjectError:
        return Path.cwd()


def _deferred(name: str, unknown: list[str], options: pulumi.ResourceOptions) -> ConstructResult:
    """An empty platform, where that cannot read as the end of a deployed one."""
    if not pulumi.runtime.is_dry_run() or any(urn.endswith(f"{PLATFORM}::{name}") for urn in own_state()):
        raise RefusedError(Finding("error", "not-known", path, _NOT_KNOWN) for path in unknown)
    platform = pulumi.ComponentResource(PLATFORM, name, None, options)
    platform.register_outputs({})
    message = (
        f"This preview leaves out the platform's resources, since these are not known yet: {', '.join(unknown)}."
        " `pulumi up` checks them, and makes the platform, once the resources that they come from exist."
        " In a stack that exports nothing, a platform that is deployed already shows here as deleted, though it stays."
    )
    pulumi.log.warn(printable(message), platform)
    return ConstructResult(
        platform.urn, dict.fromkeys([*PlatformOutputs.__annotations__, STACK_OUTPUTS], pulumi.UNKNOWN)
    )
