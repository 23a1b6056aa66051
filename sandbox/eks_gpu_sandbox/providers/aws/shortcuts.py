"""Where the sandbox does not let the provider act: what moto lacks, and what the provider would wait a minute for."""

import re
import secrets
from typing import Any

from eks_gpu_sandbox.errors import SandboxError
from eks_gpu_sandbox.providers.aws.shapes import Shape
from eks_gpu_sandbox.providers.properties import UNKNOWN
from eks_gpu_sandbox.state import Sandbox

# The provider waits 55 seconds for such a rule to spread through S3.
ONLY_PLANNED = {"aws_s3_bucket_lifecycle_configuration"}

_QUICK_DELETES = {
    "aws_eks_cluster": ("eks", "delete_cluster", "name"),
    "aws_fsx_lustre_file_system": ("fsx", "delete_file_system", "FileSystemId"),
    "aws_nat_gateway": ("ec2", "delete_nat_gateway", "NatGatewayId"),
    "aws_sqs_queue": ("sqs", "delete_queue", "QueueUrl"),
    "aws_vpc_endpoint": ("ec2", "delete_vpc_endpoints", "VpcEndpointIds"),
}


def as_if_created(sandbox: Sandbox, kind: str, shape: Shape, planned: dict[str, Any]) -> dict[str, Any]:
    """A plan, with made-up values for what AWS would have chosen."""
    name = planned.get("name")
    identifier = name if name and name != UNKNOWN else f"planned-{secrets.token_hex(6)}"
    arn = f"arn:aws:{kind.split('_')[1]}:{sandbox.region}:{sandbox.account}:planned/{identifier}"
    chosen = {"id": identifier, "arn": arn, "name": identifier}
    return {
        key: chosen[key] if key in chosen and planned[key] == UNKNOWN else _settled(planned[key], field)
        for key, field in shape.fields.items()
    }


def delete_quickly(sandbox: Sandbox, kind: str, state: dict[str, Any]) -> bool:
    """Whether this type was deleted without the provider."""
    if kind not in _QUICK_DELETES:
        return False
    service, operation, parameter = _QUICK_DELETES[kind]
    client = sandbox.aws(service, state.get("region"))
    try:
        getattr(client, operation)(**{parameter: [state["id"]] if parameter.endswith("Ids") else state["id"]})
    except client.exceptions.ClientError as error:
        if not re.search("NotFound|NonExistent", error.response["Error"]["Code"]):
            raise SandboxError(f"deleting {state['id']}: {error}") from error
    return True


def _settled(value: Any, shape: Shape) -> Any:
    if value == UNKNOWN:
        return {"string": "", "number": 0, "bool": False}.get(shape.kind)
    if isinstance(value, list):
        return [_settled(item, shape.item) for item in value]
    if isinstance(value, dict):
        return {key: _settled(item, shape.items or shape.fields[key]) for key, item in value.items()}
    return value
