"""The class of encrypted EBS volumes."""

import pulumi
import pulumi_kubernetes as k8s

from eks_gpu.plan.encryption import storage_class_parameters


def ebs_storage_class(
    prefix: str, name: str, *, is_default: bool, kms_key: str | None, opts: pulumi.ResourceOptions
) -> k8s.storage.v1.StorageClass:
    metadata: k8s.meta.v1.ObjectMetaArgsDict = {"name": name}
    if is_default:
        metadata["annotations"] = {"storageclass.kubernetes.io/is-default-class": "true"}
    return k8s.storage.v1.StorageClass(
        f"{prefix}-{name}",
        metadata=metadata,
        provisioner="ebs.csi.aws.com",
        parameters=storage_class_parameters(kms_key),
        # A volume made before its pod is placed may land in a zone with no node.
        volume_binding_mode="WaitForFirstConsumer",
        allow_volume_expansion=True,
        opts=opts,
    )
