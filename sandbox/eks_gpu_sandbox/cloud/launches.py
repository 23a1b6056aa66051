"""What Karpenter's AWS provider needs to start an instance: EKS's images, fleets that can fail, and a queue to poll."""

import re
from collections.abc import Callable
from typing import Any

from moto.core.responses import ActionResult
from moto.ec2.models import ec2_backends
from moto.ec2.responses.fleets import Fleets
from moto.sqs.models import SQSBackend
from moto.ssm.responses import SimpleSystemManagerResponse

from eks_gpu_sandbox.cloud import SOLD_OUT
from eks_gpu_sandbox.cloud.patching import corrects
from eks_gpu_sandbox.state import Sandbox

_IMAGE = re.compile(r"/aws/service/eks/optimized-ami/[^/]+/amazon-linux-2023/([^/]+)/[^/]+/[^/]+/image_id")
_receive = SQSBackend.receive_message


@corrects(SimpleSystemManagerResponse)
def get_parameter(call: Any, moto: Callable[[], Any]) -> Any:
    """Every release of EKS's image exists, and is named after its parameter."""
    name = call._get_param("Name")
    if not (asked := _IMAGE.fullmatch(name)):
        return moto()
    ec2 = ec2_backends[call.current_account][call.region]
    image = next((image for image in ec2.amis.values() if image.name == name), None) or ec2.register_image(name)
    image.architecture = asked[1]
    return ActionResult({"Parameter": {"Name": name, "Type": "String", "Value": image.id}})


@corrects(Fleets)
def create_fleet(call: Any, moto: Callable[[], Any]) -> Any:
    """moto never runs out."""
    if call._get_param("TargetCapacitySpecification.DefaultTargetCapacityType") != Sandbox.current().recall(SOLD_OUT):
        return moto()
    call.error_on_dryrun()
    refusal = {"ErrorCode": "InsufficientInstanceCapacity", "ErrorMessage": "The sandbox was told that there is none."}
    errors = [
        refusal | {"LaunchTemplateAndOverrides": config | {"Overrides": choice}}
        for config in call._get_param("LaunchTemplateConfigs")
        for choice in config["Overrides"]
    ]
    return ActionResult({"FleetId": "fleet-unfulfilled", "Errors": errors})


def _receive_at_once(backend: Any, queue: str, count: int, wait_seconds: int, *others: Any) -> Any:
    """A long poll would hold up every other call. The server pauses in its place."""
    return _receive(backend, queue, count, 0, *others)


SQSBackend.receive_message = _receive_at_once  # type: ignore[method-assign, assignment]
