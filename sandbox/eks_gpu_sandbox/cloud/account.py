"""Corrections outside EKS, and the hooks by which the sandbox stands in for the user's account."""

from collections.abc import Callable
from typing import Any
from urllib.parse import urlparse
from xml.etree import ElementTree

from moto.core.responses import ActionResult
from moto.ec2.models.launch_templates import LaunchTemplate
from moto.ec2.models.nat_gateways import NatGateway
from moto.ec2.responses.instances import InstanceResponse
from moto.ec2.responses.launch_templates import LaunchTemplates
from moto.iam.access_control import PermissionResult
from moto.s3.models import FakeBucket
from moto.s3.responses import S3Response
from moto.sts.responses import TokenResponse

from eks_gpu_sandbox.cloud.patching import corrects
from eks_gpu_sandbox.state import Sandbox

# moto freezes a template's tags at creation.
LaunchTemplate.tags = property(LaunchTemplate.get_tags, lambda _template, _tags: None)  # type: ignore
# Without it the provider reads neither subnet nor address, and would replace an imported gateway.
NatGateway.availability_mode = "zonal"  # type: ignore[attr-defined]


@corrects(LaunchTemplates)
def create_launch_template(call: Any, moto: Callable[[], Any]) -> Any:
    """moto copies the template's own tags into its data."""
    result = moto()
    data = call.ec2_backend.get_launch_template_by_name(call._get_param("LaunchTemplateName")).latest_version().data
    data["TagSpecifications"] = [
        tags for tags in data.get("TagSpecifications", []) if tags["ResourceType"] != "launch-template"
    ]
    return result


@corrects(S3Response)
def _bucket_response_put(call: Any, moto: Callable[[], Any]) -> Any:
    """moto ignores the tags sent with CreateBucket."""
    result = moto()
    if call.body and not urlparse(call.uri).query:
        given = ElementTree.fromstring(call.body).findall(".//{*}Tag")
        tags = {tag.findtext("{*}Key"): tag.findtext("{*}Value") or "" for tag in given}
        call.backend.put_bucket_tagging(call.bucket_name, tags)
    return result


@corrects(FakeBucket)
def get_permission(bucket: Any, moto: Callable[[], Any]) -> Any:
    """moto enforces a bucket policy without its conditions, so "deny plain HTTP" would deny everything."""
    return PermissionResult.NEUTRAL


@corrects(TokenResponse)
def get_caller_identity(call: Any, moto: Callable[[], Any]) -> Any:
    caller = Sandbox.current().recall("caller")
    if caller is None:
        return moto()
    if ":role/" in caller:
        caller = f"arn:{call.partition}:sts::{caller.split(':')[4]}:assumed-role/{caller.rpartition('/')[2]}/sandbox"
    return ActionResult({"Account": caller.split(":")[4], "Arn": caller, "UserId": "sandbox"})


@corrects(InstanceResponse)
def describe_instance_type_offerings(call: Any, moto: Callable[[], Any]) -> Any:
    location_type, filters = call._get_param("LocationType") or "region", call._filters_from_querystring()
    backend = call.ec2_backend
    offerings = backend.describe_instance_type_offerings(location_type, filters)
    for instance_type, zones in Sandbox.current().recall("offerings", {}).items():
        for name, identifier in zones.items():
            place = {"availability-zone": name, "availability-zone-id": identifier}.get(location_type, call.region)
            offering = {"InstanceType": instance_type, "Location": place, "LocationType": location_type}
            if offering not in offerings and backend.matches_filters(offering, filters, location_type):
                offerings.append(offering)
    return ActionResult({"InstanceTypeOfferings": offerings})
