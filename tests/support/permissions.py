"""The policies under docs/iam, and the IAM action behind each call that the sandbox recorded.

JSON takes no comments, so the reason for each statement of deploy.json stands here. The first two hold the calls that
terraform-provider-aws made in `up`, `refresh`, `import` and `destroy`. The others are reasoned.

- `Recorded`: a stack with a new VPC, an EFA pool and a model bucket.
- `RecordedBucket`: limited to `*-models-*`, which the stack's own bucket is named to match. Triton reads other buckets
  with a role of its own.
- `Tags`: AWS authorizes the tags in a create call as an action of their own. An edit to `tags` also removes some.
- `Edits`: changes to a deployed stack.
- `NotSimulated`: the sandbox only plans placement groups, and deletes the cluster, NAT gateways and the S3 endpoint
  without the provider. An interface endpoint's private DNS name joins a hosted zone of AWS's to the VPC. A Capacity
  Block that has not begun gets a scheduled action. Before it deletes a subnet or security group, the provider removes
  the network interfaces of a few services, such as Lambda, but not those of the CNI.
- `Bucket`: the lifecycle rule, which the sandbox only plans, the bucket's tags, failed uploads, and emptying it.
- `OwnKey` and `OwnKeyForModels`: a stack with a `kmsKey` learns an existing cluster's key, encrypts its logs, and
  uploads models.
- `ForEks`: EKS checks that its caller may launch a node group's template, and uses the caller's rights for an add-on's
  pod identity and for a grant on the cluster's key. It does not support `kms:GrantIsForAWSResource` on that grant.
  These follow the permissions that AWS lists in its CloudFormation schemas for EKS.
- `PassRoles`: the roles of the cluster, the nodes and the add-ons.
- `ServiceLinkedRoles`: an account's first cluster, node group, Auto Scaling group and Spot instance each create one.

All of state.json is reasoned too, since the sandbox keeps its state in a folder, under a passphrase.
"""

import json
import re
from fnmatch import fnmatchcase
from functools import cache

import botocore.session

from eks_gpu_sandbox.cloud.calls import CallLog
from tests.support.deployment import REPOSITORY

FOLDER = REPOSITORY / "docs" / "iam"
PROVIDER, DOCTOR = "terraform-provider-aws", "app/doctor"  # as their user agents show

_NEEDS_NO_PERMISSION = {"sts:GetCallerIdentity"}
_IAM_PREFIXES = {"tagging": "tag"}
# By the query's key. Reading takes Get and this name, writing takes Put.
_BUCKET_SETTINGS = {
    "accelerate": "AccelerateConfiguration",
    "acl": "BucketAcl",
    "cors": "BucketCORS",
    "encryption": "EncryptionConfiguration",
    "lifecycle": "LifecycleConfiguration",
    "logging": "BucketLogging",
    "object-lock": "BucketObjectLockConfiguration",
    "policy": "BucketPolicy",
    "publicAccessBlock": "BucketPublicAccessBlock",
    "replication": "ReplicationConfiguration",
    "requestPayment": "BucketRequestPayment",
    "tagging": "BucketTagging",
    "versioning": "BucketVersioning",
    "website": "BucketWebsite",
}
_S3_CALLS = {
    r"GET /v20180820/tags/.*": "ListTagsForResource",
    r"POST /v20180820/tags/.*": "TagResource",
    r"DELETE /v20180820/tags/.*": "UntagResource",
    r"GET /(\?.*)?": "ListAllMyBuckets",
    r"PUT /[^/?]+": "CreateBucket",
    r"DELETE /[^/?]+": "DeleteBucket",
    r"HEAD /[^/?]+|GET /[^/?]+\?.*list-type.*": "ListBucket",
    r"GET /[^/?]+\?.*versions.*": "ListBucketVersions",
    r"POST /[^/?]+\?delete": "DeleteObjectVersion",
    r"DELETE /[^/?]+\?policy": "DeleteBucketPolicy",
    r"DELETE /[^/?]+\?encryption": "PutEncryptionConfiguration",
    r"DELETE /[^/?]+\?publicAccessBlock": "PutBucketPublicAccessBlock",
    **{rf"GET /[^/?]+\?{key}": f"Get{name}" for key, name in _BUCKET_SETTINGS.items()},
    **{rf"PUT /[^/?]+\?{key}": f"Put{name}" for key, name in _BUCKET_SETTINGS.items()},
    r"HEAD /[^/?]+/[^?]+": "GetObject",
    r"GET /[^/?]+/[^?]+\?tagging": "GetObjectTagging",
    r"PUT /[^/?]+/[^?]+(\?x-id)?": "PutObject",
}


def statements(policy):
    return json.loads((FOLDER / f"{policy}.json").read_text())["Statement"]


def granted(policy, sid="*"):
    return {action for one in statements(policy) if fnmatchcase(one["Sid"], sid) for action in one["Action"]}


def denied(policy, actions):
    allowed = granted(policy)
    return {action for action in actions if not any(fnmatchcase(action, pattern) for pattern in allowed)}


def recorded_actions(sandbox, client):
    return {action_of(call) for call in CallLog(sandbox).read() if client in call.client} - _NEEDS_NO_PERMISSION


def action_of(call):
    name = call.action
    if " " in name:
        routes = _S3_CALLS if call.service == "s3" else _routes(call.service)
        name = next((action for route, action in routes.items() if re.fullmatch(route, call.action)), None)
        assert name, f"Which IAM action does {call.service} {call.action} take?"
    return f"{_IAM_PREFIXES.get(call.service, call.service)}:{name}"


@cache
def _routes(service):
    """The longest first, since an ARN in a path has slashes of its own."""
    model, routes = botocore.session.Session().get_service_model(service.replace("elasticfilesystem", "efs")), {}
    for name in model.operation_names:
        http = model.operation_model(name).http
        path = re.sub(r"{\w+}", "[^/?]+", re.sub(r"{\w+Arn}", "[^?]+", http["requestUri"]))
        routes[rf"{http['method']} {path.rstrip('/')}/?(\?.*)?"] = name
    return dict(sorted(routes.items(), key=lambda route: -len(route[0])))
