"""The bucket that holds a project's own models."""

import json
from collections.abc import Mapping
from pathlib import Path

import pulumi
import pulumi_aws as aws
from pulumi_aws import _utilities

from eks_gpu.core.names import digest
from eks_gpu.plan.account import partition_of
from eks_gpu.resources.component import Component
from eks_gpu.resources.iam import policy_document

_UNDO_DAYS = 30


class ModelStore(Component):
    """A private, encrypted, versioned bucket. Without `deletion_protection`, destroying it deletes its contents."""

    def __init__(
        self,
        name: str,
        *,
        region: str,
        bucket_name: pulumi.Input[str] | None = None,
        deletion_protection: bool = False,
        kms_key: str | None = None,
        tags: Mapping[str, str] | None = None,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        super().__init__(name, opts)
        bucket = aws.s3.Bucket(
            name,
            bucket=bucket_name,
            force_destroy=not deletion_protection,
            tags=dict(tags or {}),
            opts=self.child(protect=deletion_protection or None),
        )
        # A name that is known in advance lets a first preview show, and policies check, the documents that hold it.
        self.bucket_name = bucket.bucket if bucket_name is None else pulumi.Output.from_input(bucket_name)
        self.region, self.kms_key = region, kms_key
        private = aws.s3.BucketPublicAccessBlock(
            name,
            bucket=bucket.id,
            block_public_acls=True,
            block_public_policy=True,
            ignore_public_acls=True,
            restrict_public_buckets=True,
            opts=self.child(),
        )
        encrypted = aws.s3.BucketServerSideEncryptionConfiguration(
            name, bucket=bucket.id, rules=[_encryption(kms_key)], opts=self.child()
        )
        versioned = aws.s3.BucketVersioning(
            name, bucket=bucket.id, versioning_configuration={"status": "Enabled"}, opts=self.child()
        )
        aws.s3.BucketPolicy(
            name, bucket=bucket.id, policy=self.bucket_name.apply(self._tls_only), opts=self.child([private])
        )
        aws.s3.BucketLifecycleConfiguration(
            name,
            bucket=bucket.id,
            rules=[
                {
                    "id": "forget-deleted-files",
                    "status": "Enabled",
                    "filter": {},
                    "noncurrent_version_expiration": {"noncurrent_days": _UNDO_DAYS},
                    "expiration": {"expired_object_delete_marker": True},
                    "abort_incomplete_multipart_upload": {"days_after_initiation": 1},
                }
            ],
            opts=self.child([versioned]),
        )
        self.ready: list[pulumi.Resource] = [bucket, private, encrypted, versioned]
        self.publish("bucket_name")

    def upload(
        self, name: str, prefix: str, files: Mapping[str, Path | None], opts: pulumi.ResourceOptions
    ) -> list[pulumi.Resource]:
        """Puts files under a prefix; None makes a placeholder. They stay until the bucket goes.

        Old pods, `kubectl rollout undo` and the revert of a failed update all read a release that Pulumi has already
        replaced. The objects carry no tags: S3 allows them only ten, and a tag edit would touch every file.
        """
        version = _utilities.get_version()  # type: ignore[no-untyped-call]  # it selects the SDK's default provider
        ours = pulumi.ResourceOptions(depends_on=self.ready, retain_on_delete=True, version=version)
        options = pulumi.ResourceOptions.merge(opts, ours)
        # An object keeps the key that it was written with, so with another key each is written again.
        suffix, encryption = (f"#{digest(self.kms_key)}", {"kmsKeyId": self.kms_key}) if self.kms_key else ("", {})
        # The SDK's class for this type keeps futures for thirty outputs that nothing reads: 110 KB for each file.
        return [
            pulumi.CustomResource(
                "aws:s3/bucketObjectv2:BucketObjectv2",
                f"{name}/{key}{suffix}",
                {"bucket": self.bucket_name, "key": f"{prefix}/{key}", **encryption}
                | ({"source": pulumi.FileAsset(str(path))} if path else {"content": "\n"}),
                options,
            )
            for key, path in files.items()
        ]

    def _tls_only(self, bucket_name: str) -> str:
        arn = f"arn:{partition_of(self.region)}:s3:::{bucket_name}"
        deny = {
            "Effect": "Deny",
            "Principal": "*",
            "Action": "s3:*",
            "Resource": [arn, f"{arn}/*"],
            "Condition": {"Bool": {"aws:SecureTransport": "false"}},
        }
        return json.dumps(policy_document([deny]))


def _encryption(kms_key: str | None) -> aws.s3.BucketServerSideEncryptionConfigurationRuleArgsDict:
    if kms_key is None:
        return {"apply_server_side_encryption_by_default": {"sse_algorithm": "AES256"}}
    return {
        "apply_server_side_encryption_by_default": {"sse_algorithm": "aws:kms", "kms_master_key_id": kms_key},
        "bucket_key_enabled": True,  # or each read of each file is a billed call to KMS
    }
