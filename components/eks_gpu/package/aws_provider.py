"""Follows an AWS provider that the program passes, in place of the stack's `aws:` keys."""

import json

import pulumi
import pulumi_aws as aws
from pulumi.runtime import config as runtime_config

from eks_gpu.stackfile.reading import REGION_KEY


def adopt_settings(provider: pulumi.ProviderResource, urn: str) -> bool:
    """For this call, the region and the identity that signs in to the cluster. False if they are not known yet."""
    state = pulumi.runtime.invoke("pulumi:pulumi:getResource", {"urn": urn}).value.get("state") or {}
    if pulumi.contains_unknowns(state):
        return False
    region = state.get("region") or aws.get_region(opts=pulumi.InvokeOptions(provider=provider)).region
    roles = state.get("assumeRoles") or []  # most SDKs send a provider's lists as JSON text
    settings = {
        REGION_KEY: region,
        "aws:profile": state.get("profile") or "",
        "aws:assumeRoles": roles if isinstance(roles, str) else json.dumps(roles),
    }
    runtime_config.CONFIG.set(runtime_config.CONFIG.get() | settings)
    return bool(region)
