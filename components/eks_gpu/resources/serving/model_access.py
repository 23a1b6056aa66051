"""Where a Triton service finds its models, and the policy that lets it read them and no others."""

from dataclasses import dataclass
from typing import Any

import pulumi
import pulumi_aws as aws

from eks_gpu.core.names import digest
from eks_gpu.plan.account import partition_of
from eks_gpu.plan.encryption import object_statement, region_of
from eks_gpu.plan.serving import ServicePlan
from eks_gpu.resources.iam import Role, policy_document
from eks_gpu.resources.serving.model_store import ModelStore
from eks_gpu.resources.serving.plugin_copies import remove_copies_at_exit


@dataclass(frozen=True)
class ModelSource:
    url: pulumi.Output[str]
    region: str
    ready: list[pulumi.Resource]
    engine_cache: pulumi.Output[str] | None = None


def provide_models(
    name: str,
    plan: ServicePlan,
    *,
    role: Role,
    store: ModelStore | None,
    region: str,
    kms_key: str | None,
    opts: pulumi.ResourceOptions,
) -> ModelSource:
    """`kms_key` is the stack's. The user's own bucket is taken to have it too, unless the service names another."""
    spec = plan.spec
    uploads: list[pulumi.Resource] = []
    if plan.model_files and store:
        bucket, region, kms_key = store.bucket_name, store.region, store.kms_key
        # The role reads every release of its service: old and new pods run side by side.
        readable = f"{spec.namespace}/{plan.name}"
        prefix = f"{readable}/{plan.model_files.digest}"
        url = pulumi.Output.concat("s3://", bucket, "/", prefix)
        uploads = store.upload(name, prefix, plan.model_files.files, opts)
        remove_copies_at_exit(plan.model_files.hashes.values())
        key = "uploads"
    else:
        bucket_name, _, readable = spec.models.removeprefix("s3://").partition("/")
        bucket, url = pulumi.Output.from_input(bucket_name), pulumi.Output.from_input(spec.models)
        region = spec.models_region or region
        if spec.models_kms_key or (kms_key and region_of(kms_key) != region):
            kms_key = None
        # A policy for each prefix, not one that is edited: Pulumi deletes the old one only after the pods have
        # rolled, so an old pod that restarts in the middle, or after a failed update, can still load its models.
        key = digest([spec.models, spec.models_kms_key or kms_key])
    decrypting = [object_statement(kms_key)] if kms_key else []
    if spec.models_kms_key:
        decrypting.append({"Effect": "Allow", "Action": "kms:Decrypt", "Resource": spec.models_kms_key})
    document = bucket.apply(lambda known: _read_policy(known, readable, region, decrypting))
    policy = aws.iam.RolePolicy(f"{name}-{key}", role=role.name, policy=pulumi.Output.json_dumps(document), opts=opts)
    if not (store and (engines := plan.engines)):
        return ModelSource(url, region, [policy, *uploads])
    writing = store.bucket_name.apply(lambda known: _cache_policy(known, engines.prefix, store.region, store.kms_key))
    caching = aws.iam.RolePolicy(f"{name}-engines", role=role.name, policy=pulumi.Output.json_dumps(writing), opts=opts)
    cache = pulumi.Output.all(store.bucket_name, url).apply(lambda known: engines.cache(*known))
    return ModelSource(url, region, [policy, caching, *store.ready, *uploads], cache)


def _cache_policy(bucket: str, prefix: str, region: str, kms_key: str | None) -> dict[str, Any]:
    document = _read_policy(bucket, prefix, region, [object_statement(kms_key, writes=True)] if kms_key else [])
    document["Statement"][0]["Action"] = ["s3:GetObject", "s3:PutObject", "s3:AbortMultipartUpload"]
    return document


def _read_policy(bucket: str, prefix: str, region: str, for_keys: list[dict[str, Any]]) -> dict[str, Any]:
    arn = f"arn:{partition_of(region)}:s3:::{bucket}"
    statements = [
        {"Effect": "Allow", "Action": "s3:GetObject", "Resource": f"{arn}/{prefix}/*" if prefix else f"{arn}/*"},
        # No s3:prefix condition: Triton starts with HeadBucket, which sends none.
        {"Effect": "Allow", "Action": "s3:ListBucket", "Resource": arn},
    ]
    return policy_document([*statements, *for_keys])
