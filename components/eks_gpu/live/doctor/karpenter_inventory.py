"""Lists the AWS resources that only a stack with Karpenter has, in an order in which they can be deleted."""

from collections.abc import Iterator
from functools import partial

from eks_gpu.core.names import CLUSTER_TAG
from eks_gpu.live.doctor.found import Found, Listings
from eks_gpu.live.session import Aws, tags_of, unless_absent
from eks_gpu.plan.addons.karpenter_role import queue_name


def karpenter_listings(aws: Aws, cluster: str, owner: str) -> Listings:
    return {
        "event rules": partial(_rules, aws, owner),
        "queues": partial(_queue, aws, cluster, owner),
        "instance profiles": partial(_profiles, aws, owner),
    }


def _rules(aws: Aws, owner: str) -> Iterator[Found]:
    for rule in aws.items("events", "list_rules", "Rules"):
        if "Karpenter" not in rule.get("Description", ""):  # each rule's tags take a call
            continue
        if tags_of(aws.call("events", "list_tags_for_resource", ResourceARN=rule["Arn"])).get(CLUSTER_TAG) == owner:
            name = rule["Name"]
            targets = [one["Id"] for one in aws.items("events", "list_targets_by_rule", "Targets", Rule=name)]
            detach = [["events", "remove-targets", "--rule", name, "--ids", *targets]] if targets else []
            deletion = [*detach, ["events", "delete-rule", "--name", name]]
            yield Found("aws:cloudwatch/eventRule:EventRule", name, deletion, {"name": name})


def _queue(aws: Aws, cluster: str, owner: str) -> Iterator[Found]:
    name = queue_name(cluster)
    absent = ("QueueDoesNotExist", "AWS.SimpleQueueService.NonExistentQueue")
    url = unless_absent(absent, aws, "sqs", "get_queue_url", QueueName=name).get("QueueUrl")
    if url and tags_of(aws.call("sqs", "list_queue_tags", QueueUrl=url)).get(CLUSTER_TAG) == owner:
        yield Found("aws:sqs/queue:Queue", url, [["sqs", "delete-queue", "--queue-url", url]], {"name": name})


def _profiles(aws: Aws, owner: str) -> Iterator[Found]:
    for profile in aws.items("iam", "list_instance_profiles", "InstanceProfiles"):
        name = profile["InstanceProfileName"]
        if ".karpenter" not in name:
            continue
        described = aws.call("iam", "get_instance_profile", InstanceProfileName=name)  # the list leaves out tags
        if tags_of(described["InstanceProfile"]).get(CLUSTER_TAG) == owner:
            which = ["--instance-profile-name", name]
            detach = [
                ["iam", "remove-role-from-instance-profile", *which, "--role-name", role["RoleName"]]
                for role in profile["Roles"]
            ]
            deletion = [*detach, ["iam", "delete-instance-profile", *which]]
            yield Found("aws:iam/instanceProfile:InstanceProfile", name, deletion, {"name": name})
