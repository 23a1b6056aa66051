"""The control plane, and the nodes' metadata service."""

from collections.abc import Iterator

from eks_gpu.core.names import KEY_TAG
from eks_gpu_policies.addresses import open_ranges
from eks_gpu_policies.resources import ENVIRONMENTS, NODE_CLASS, STORAGE_CLASS_KIND, Resource
from eks_gpu_policies.rule import BEYOND_DEV, Context, rule
from eks_gpu_policies.settings import PerEnvironment, Settings, matches
from eks_gpu_policies.values import Value

_BUCKET_ENCRYPTION = ("s3.BucketServerSideEncryptionConfiguration", "s3.BucketServerSideEncryptionConfigurationV2")


@rule(
    "api-endpoint-restricted",
    "eks.Cluster",
    environments=BEYOND_DEV,
    description="The Kubernetes API is not open to the internet.",
)
def api_endpoint_restricted(cluster: Resource, _: Context[Settings]) -> Iterator[str]:
    network = cluster["vpcConfig"]
    if network["endpointPublicAccess"].is_not_false:
        cidrs = network["publicAccessCidrs"]
        if ranges := open_ranges(cidrs.texts if cidrs.given else ["0.0.0.0/0"]):
            yield (
                f"The API endpoint is open to {', '.join(ranges)}. List your own ranges in cluster.apiAccess.public"
                " (vpcConfig.publicAccessCidrs), or use the private endpoint alone."
            )


@rule("secrets-encrypted", "eks.Cluster", description="Kubernetes secrets are encrypted with a KMS key of your own.")
def secrets_encrypted(cluster: Resource, _: Context[Settings]) -> Iterator[str]:
    if not cluster["encryptionConfig"]["provider"]["keyArn"].given:
        yield 'Secrets have no key of yours. Set encryptionConfig, with provider.keyArn and resources: ["secrets"].'


class KeySettings(Settings):
    keys: PerEnvironment[tuple[str, ...]] = dict.fromkeys(ENVIRONMENTS, ())


@rule(
    "own-key-used",
    *("eks.Cluster", "ec2.LaunchTemplate", "ebs.Volume", "efs.FileSystem", "cloudwatch.LogGroup", STORAGE_CLASS_KIND),
    *_BUCKET_ENCRYPTION,
    NODE_CLASS,
    settings=KeySettings,
    description="Where a stack has a `kmsKey`, or this rule lists keys, data at rest is under a key of your own.",
)
def own_key_used(resource: Resource, context: Context[KeySettings]) -> Iterator[str]:
    listed = context.settings.keys[context.environment]
    if not (listed or any(cluster["tags"][KEY_TAG].raw for cluster in context.stack.of_kind("eks.Cluster"))):
        return
    for key in _keys(resource):
        if not key.given:
            yield f"This is not under a key of your own. Set {key.path}, which the platform takes from `kmsKey`."
        elif listed and key.known and not matches(key.text, listed):
            yield f"{key.path} is not one of {', '.join(listed)}. Use one of those, or add it to this rule's `keys`."


def _keys(resource: Resource) -> list[Value]:
    if resource.kind == "eks.Cluster":
        return [resource["encryptionConfig"]["provider"]["keyArn"]]
    if resource.kind == "ec2.LaunchTemplate":
        return [disk["ebs"]["kmsKeyId"] for disk in resource["blockDeviceMappings"] if disk["ebs"].given]
    if resource.kind == NODE_CLASS:
        disks = resource["spec"]["blockDeviceMappings"]
        return [disk["ebs"]["kmsKeyID"] for disk in disks] if disks.given else [disks]
    if resource.kind == STORAGE_CLASS_KIND:
        return [resource["parameters"]["kmsKeyId"]] if resource["provisioner"].text.startswith("ebs.csi.") else []
    if resource.kind in _BUCKET_ENCRYPTION:
        return [one["applyServerSideEncryptionByDefault"]["kmsMasterKeyId"] for one in resource["rules"]]
    return [resource["kmsKeyId"]]


@rule("audit-log-enabled", "eks.Cluster", environments=BEYOND_DEV, description="The control plane keeps an audit log.")
def audit_log_enabled(cluster: Resource, _: Context[Settings]) -> Iterator[str]:
    logs = cluster["enabledClusterLogTypes"]
    if logs.known and "audit" not in logs.texts:
        yield "Nothing records who changed the cluster. Add audit to enabledClusterLogTypes."


@rule(
    "imdsv2-required",
    "ec2.LaunchTemplate",
    "ec2.LaunchConfiguration",
    "ec2.Instance",
    "ec2.SpotInstanceRequest",
    NODE_CLASS,
    reads_stack=False,
    description="Instances refuse version 1 of the metadata service.",
)
def imdsv2_required(machine: Resource, _: Context[Settings]) -> Iterator[str]:
    options = machine.settings["metadataOptions"]
    tokens = options["httpTokens"]
    # An EC2NodeClass requires tokens unless it says otherwise.
    is_left_to_others = (machine["launchTemplate"].given or machine.kind == NODE_CLASS) and not tokens.given
    if (
        tokens.known
        and tokens.text != "required"
        and options["httpEndpoint"].text != "disabled"
        and not is_left_to_others
    ):
        yield f"IMDSv1 hands the instance's role to any forged request. Set {tokens.path} to required."


RULES = (api_endpoint_restricted, secrets_encrypted, own_key_used, audit_log_enabled, imdsv2_required)
