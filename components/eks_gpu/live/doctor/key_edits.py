"""What an edit of `kmsKey` or of the logs' retention would do to a deployed stack."""

from collections.abc import Iterator, Sequence

from eks_gpu.core.names import KEY_TAG
from eks_gpu.live.doctor.deployed import Deployed
from eks_gpu.live.doctor.groups import launch_template_of
from eks_gpu.live.results import Check, Result
from eks_gpu.live.session import Aws, tags_of
from eks_gpu.plan.encryption import cluster_log_group, key_change_refusal
from eks_gpu.plan.node_groups import NodeGroupPlan


def check_cluster_key(aws: Aws, live: Deployed, key: str | None) -> Iterator[Result]:
    """For a cluster that the stack made."""
    check, tagged = Check("edit", "kmsKey"), tags_of(live.cluster).get(KEY_TAG)
    if tagged == key:
        return
    if key in [one["provider"]["keyArn"] for one in live.cluster.get("encryptionConfig") or ()]:
        yield check.failed(
            f"The cluster has this key, but its tag {KEY_TAG} does not say so, and `pulumi up` goes by that. If eks-gpu"
            " made the key, remove `kmsKey`, or Pulumi would delete it. Otherwise restore the tag:",
            aws.command("eks", "tag-resource", "--resource-arn", live.cluster["arn"], "--tags", f"{KEY_TAG}={key}"),
        )
    else:
        yield check.failed(key_change_refusal(live.cluster["name"], tagged))


def check_disk_keys(aws: Aws, groups: Sequence[NodeGroupPlan], live: Deployed, key: str | None) -> Iterator[Result]:
    """For pools on a cluster that the stack did not make, where the key can change."""
    for group in groups:
        if template := launch_template_of(aws, live.groups.get(group.pool, {})):
            disks = template.get("BlockDeviceMappings") or [{}]
            if (disks[0].get("Ebs", {}).get("KmsKeyId") or None) != key:
                what = "its node group" if group.identity.template else "its nodes, a few at a time"
                yield Check("edit", group.title).warning(
                    f"A disk's key cannot change, so the new `kmsKey` will replace {what}."
                )


def check_retention(aws: Aws, cluster: str, days: int) -> Iterator[Result]:
    name = cluster_log_group(cluster)
    for group in aws.items("logs", "describe_log_groups", "logGroups", logGroupNamePrefix=name):
        if group["logGroupName"] == name and (kept := group.get("retentionInDays", 0)) > days:
            yield Check("edit", "cluster.logRetentionDays").warning(
                f"The audit log goes back {kept} days, and all that is older than {days} will be deleted for good. To"
                f" keep it, set `cluster.logRetentionDays: {kept}`."
            )
