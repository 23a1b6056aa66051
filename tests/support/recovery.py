"""Cuts `pulumi up` off at a chosen point, and takes the steps of docs/guides/repair.md."""

import json
import re
import shlex
from contextlib import contextmanager

from eks_gpu_sandbox import processes
from eks_gpu_sandbox.cloud.withholding import has_caught, withhold
from tests.support.cluster import eventually
from tests.support.deployment import REPOSITORY

_PAGE = REPOSITORY / "docs" / "guides" / "repair.md"
_UP = "interrupted-up"


class Recovery:
    def __init__(self, deployment):
        self.deployment, self.sandbox = deployment, deployment.sandbox
        self.next_up = "pulumi up"
        blocks = re.findall(r"^ *```sh\n(.*?)```", _PAGE.read_text(), re.MULTILINE | re.DOTALL)
        self._unlock, self._ask_doctor, self._closing = (
            one.strip().replace("prod", deployment.stack) for one in blocks
        )

    @contextmanager
    def up_stuck_at(self, withheld):
        """Yields `up` once it waits for nothing but these calls. `withheld` gives each call's kind of resource."""
        withhold(self.sandbox, *withheld)
        command = ["env", *shlex.split(self.next_up), "--yes", "--skip-preview"]
        up = processes.spawn(self.sandbox, _UP, command, cwd=self.deployment.root)

        def is_stuck():
            assert up.poll() is None, self.log()
            is_caught = all(has_caught(self.sandbox, call) for call in withheld)
            return is_caught and {kind_of(one["type"]) for one in self.pending()} == set(withheld.values())

        try:
            eventually(is_stuck, seconds=300)
            yield up
        finally:
            processes.stop(self.sandbox, _UP)  # the plugins and the program, which a killed engine leaves
            withhold(self.sandbox)

    def kill_up_at(self, withheld):
        with self.up_stuck_at(withheld) as up:
            up.kill()
            up.wait()

    def log(self):
        return processes.log_path(self.sandbox, _UP).read_text()

    def pending(self):
        (file,) = self.sandbox.folder.glob(f"pulumi/state/.pulumi/stacks/*/{self.deployment.stack}.json")
        latest = json.loads(file.read_bytes())["checkpoint"].get("latest", {})
        return [step["resource"] for step in latest.get("pending_operations") or []]

    def doctor(self):
        results = json.loads(self.shell(f"{self._ask_doctor} --json", check=False).stdout)["results"]
        # moto has no placement groups.
        assert {one["subject"] for one in results if one["status"] == "could not check"} <= {"placement groups"}
        return results

    def recover(self):
        """Everything but the closing `up`, which is left in `next_up`. Returns what was unrecorded."""
        self.shell(self._unlock)
        results = self.doctor()
        unrecorded = [one for one in results if one["status"] == "failed"]
        for one in unrecorded:
            for command in one["commands"][:1] if one["details"]["import"] else one["commands"]:
                self._run(command)
        (way_on,) = (one["commands"] for one in results if one["check"] == "pending")
        assert all(line in " ".join(way_on) for line in map(str.strip, self._closing.splitlines()))
        *steps, self.next_up = way_on
        for step in steps:
            self._run(step)
        assert self.pending() == []
        return [one["details"] for one in unrecorded]

    def shell(self, line, **options):
        """Of what runs here only `doctor` uses botocore, which puts this name in its user agent."""
        return self.deployment.run("env", "AWS_SDK_UA_APP_ID=doctor", "sh", "-c", line, **options)

    def _run(self, command):
        """Does the AWS CLI's part itself, since that need not be installed."""
        eks = self.deployment.aws("eks")
        match shlex.split(command):
            case ["aws", "eks", "delete-cluster", "--name", name, "--region", self.sandbox.region]:
                eks.delete_cluster(name=name)
            case ["aws", "eks", "update-kubeconfig", "--name", name, "--region", self.sandbox.region]:
                arn = eks.describe_cluster(name=name)["cluster"]["arn"]
                context = ("config", "set-context", arn, "--cluster=sandbox", "--user=sandbox")
                self.deployment.kubectl(f"--kubeconfig={self.sandbox.kubeconfig}", *context)  # each command has a copy
            case [program, *_]:
                assert program in ("pulumi", "kubectl", "helm"), command
                self.shell(command)


def kind_of(type_):
    return type_.rpartition(":")[2]


def holdings(deployment):
    """The IDs in the account by kind of resource, whatever their tags. It shares no code with `doctor`."""
    ec2, eks, iam, kms = map(deployment.aws, ("ec2", "eks", "iam", "kms"))

    def ids(items, key):
        return {item[key] for item in items if item.get("State") != "deleted"}

    roles = ids(iam.list_roles()["Roles"], "RoleName")
    clusters = eks.list_clusters()["clusters"]
    tables = ec2.describe_route_tables()["RouteTables"]
    own_tables = [table for table in tables if not any(link["Main"] for link in table["Associations"])]
    groups = ec2.describe_security_groups()["SecurityGroups"]
    keys = [kms.describe_key(KeyId=key["KeyId"])["KeyMetadata"] for key in kms.list_keys()["Keys"]]

    def of_clusters(listing, key):
        return {f"{cluster}:{name}" for cluster in clusters for name in listing(clusterName=cluster)[key]}

    return {
        "Vpc": ids((vpc for vpc in ec2.describe_vpcs()["Vpcs"] if not vpc["IsDefault"]), "VpcId"),
        "Subnet": ids((one for one in ec2.describe_subnets()["Subnets"] if not one["DefaultForAz"]), "SubnetId"),
        "InternetGateway": ids(ec2.describe_internet_gateways()["InternetGateways"], "InternetGatewayId"),
        "NatGateway": ids(ec2.describe_nat_gateways()["NatGateways"], "NatGatewayId"),
        "Eip": ids(ec2.describe_addresses()["Addresses"], "AllocationId"),
        "RouteTable": ids(own_tables, "RouteTableId"),
        "VpcEndpoint": ids(ec2.describe_vpc_endpoints()["VpcEndpoints"], "VpcEndpointId"),
        "SecurityGroup": ids(
            (one for one in groups if not re.match("default|eks-cluster", one["GroupName"])), "GroupId"
        ),
        "LaunchTemplate": ids(ec2.describe_launch_templates()["LaunchTemplates"], "LaunchTemplateId"),
        "Cluster": set(clusters),
        "NodeGroup": of_clusters(eks.list_nodegroups, "nodegroups"),
        "Addon": of_clusters(eks.list_addons, "addons"),
        "Role": roles - {"sandbox-deployer"},
        "RolePolicy": {
            f"{role}:{name}" for role in roles for name in iam.list_role_policies(RoleName=role)["PolicyNames"]
        },
        "OpenIdConnectProvider": ids(iam.list_open_id_connect_providers()["OpenIDConnectProviderList"], "Arn"),
        "Key": ids((key for key in keys if key["KeyState"] != "PendingDeletion"), "KeyId"),
        "LogGroup": ids(deployment.aws("logs").describe_log_groups()["logGroups"], "logGroupName"),
        "Bucket": ids(deployment.aws("s3").list_buckets()["Buckets"], "Name"),
    }
