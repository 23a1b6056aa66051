"""Lets a stand-in for the user's network, KMS key or Prometheus workspace have the ID that the stack names."""

import json
from collections.abc import Callable
from typing import Any
from unittest.mock import patch

from moto.amp import models as amp_models
from moto.amp.responses import PrometheusServiceResponse
from moto.ec2.models import security_groups, subnets, vpcs
from moto.ec2.responses.security_groups import SecurityGroups
from moto.ec2.responses.subnets import Subnets
from moto.ec2.responses.vpcs import VPCs
from moto.kms import models as kms_models
from moto.kms.responses import KmsResponse

from eks_gpu_sandbox.cloud import STAND_IN_TAG
from eks_gpu_sandbox.cloud.patching import corrects


@corrects(KmsResponse)
def create_key(call: Any, moto: Callable[[], Any]) -> Any:
    tags = {tag["TagKey"]: tag["TagValue"] for tag in call._get_param("Tags") or ()}
    if STAND_IN_TAG not in tags:
        return moto()
    with patch.object(kms_models, "generate_key_id", return_value=tags[STAND_IN_TAG]):
        return moto()


@corrects(PrometheusServiceResponse)
def create_workspace(call: Any, moto: Callable[[], Any]) -> Any:
    chosen = json.loads(call.body).get("tags", {}).get(STAND_IN_TAG)
    if chosen is None:
        return moto()
    with patch.object(amp_models, "mock_random") as random:
        random.uuid4.return_value = chosen.removeprefix("ws-")
        return moto()


def _with_chosen_id(call: Any, moto: Callable[[], Any], module: Any, generator: str) -> Any:
    chosen = next((tags.get(STAND_IN_TAG) for tags in call._parse_tag_specification().values()), None)
    if chosen is None:
        return moto()
    with patch.object(module, generator, return_value=chosen):
        return moto()


@corrects(VPCs)
def create_vpc(call: Any, moto: Callable[[], Any]) -> Any:
    return _with_chosen_id(call, moto, vpcs, "random_vpc_id")


@corrects(Subnets)
def create_subnet(call: Any, moto: Callable[[], Any]) -> Any:
    return _with_chosen_id(call, moto, subnets, "random_subnet_id")


@corrects(SecurityGroups)
def create_security_group(call: Any, moto: Callable[[], Any]) -> Any:
    return _with_chosen_id(call, moto, security_groups, "random_security_group_id")
