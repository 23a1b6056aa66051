"""The network and the cluster that a stack stands on. Here the plan chooses between its own and an existing one."""

from collections.abc import Mapping
from datetime import datetime
from typing import NamedTuple

from eks_gpu.core.findings import Report
from eks_gpu.core.names import CLUSTER_TAG, ENVIRONMENT_TAG, STACK_TAG
from eks_gpu.plan.account import Account, Zone, pool_zones, stand_in_account
from eks_gpu.plan.cluster.control_plane import ClusterPlan, plan_cluster
from eks_gpu.plan.cluster.existing import on_found_cluster, plan_existing
from eks_gpu.plan.cluster.network_policy import relies_on_policies
from eks_gpu.plan.network import NetworkPlan, plan_network
from eks_gpu.spec.platform import PlatformSpec


class Foundation(NamedTuple):
    """The other parts are planned with this `spec` and `account`. A network or a cluster that is None was refused."""

    spec: PlatformSpec
    account: Account
    tags: dict[str, str]
    network: NetworkPlan | None
    cluster: ClusterPlan | None

    @property
    def zones(self) -> tuple[Zone, ...]:
        return self.network.zones if self.network else self.account.zones


def plan_foundation(spec: PlatformSpec, report: Report, *, account: Account, now: datetime) -> Foundation:
    """`report` is at the top of the file."""
    tags = {**spec.tags, CLUSTER_TAG: spec.cluster.name or "", ENVIRONMENT_TAG: spec.environment.value}
    if spec.cluster.existing:
        return _on_an_existing_cluster(spec, report, account, tags)
    ground = Foundation(spec, account, tags, _network(spec, report, account), cluster=None)
    cluster = plan_cluster(
        spec.cluster,
        report.at("cluster"),
        environment=spec.environment,
        account=account,
        zones=ground.zones,
        vpc_cidr=ground.network.cidr if ground.network else None,
        tags=tags,
        now=now,
        needs_policies=relies_on_policies(spec),
    )
    return ground._replace(cluster=cluster)


def _on_an_existing_cluster(
    written: PlatformSpec, report: Report, account: Account, tags: Mapping[str, str]
) -> Foundation:
    cluster = plan_existing(written, report, account=account)
    if (cluster is None or report.at("network").errors) and not account.stand_in:
        account = stand_in_account(written)  # for the other parts' findings
    spec = on_found_cluster(written, account)
    return Foundation(spec, account, {**tags, STACK_TAG: tags[CLUSTER_TAG]}, _network(spec, report, account), cluster)


def _network(spec: PlatformSpec, report: Report, account: Account) -> NetworkPlan | None:
    return plan_network(
        spec.network, report.at("network"), environment=spec.environment, account=account, pool_zones=pool_zones(spec)
    )
