"""The steps that depend on whether the stack makes its cluster, or is a guest in an existing one."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import ClassVar

from eks_gpu.live.doctor.access import check_admin
from eks_gpu.live.doctor.account import Survey
from eks_gpu.live.doctor.deployed import Deployed, find_deployed
from eks_gpu.live.doctor.existing.cluster import attachments, has_begun, plan_on_found
from eks_gpu.live.doctor.existing.inside import check_inside
from eks_gpu.live.doctor.found import Listings
from eks_gpu.live.doctor.karpenter_instances import left_by_karpenter
from eks_gpu.live.doctor.karpenter_inventory import karpenter_listings
from eks_gpu.live.doctor.leftovers import check_leftovers
from eks_gpu.live.results import Check, Result
from eks_gpu.live.session import Aws
from eks_gpu.plan.cluster.control_plane import own_name
from eks_gpu.plan.node_groups import NodeGroupPlan
from eks_gpu.plan.platform import PlatformPlan
from eks_gpu.spec.cluster import ClusterSpec
from eks_gpu.stackfile.project import Stack


@dataclass(frozen=True)
class Target(ABC):
    is_ours: ClassVar[bool]

    aws: Aws
    cluster: str
    owner: str  # the cluster tag of all that the stack makes

    @abstractmethod
    def complete(self, plan: PlatformPlan, root: Path) -> Generator[Result, None, PlatformPlan | None]:
        """Returns the plan with what the cluster decides, if there is enough to go on with."""

    @abstractmethod
    def deployed(self) -> Deployed | None: ...

    @abstractmethod
    def is_new(self, live: Deployed | None) -> bool:
        """Whether the stack has made nothing yet."""

    @abstractmethod
    def check_access(
        self, plan: PlatformPlan, survey: Survey, groups: Sequence[NodeGroupPlan], live: Deployed | None, *, caller: str
    ) -> Iterator[Result]: ...

    @abstractmethod
    def check_leftovers(self) -> Iterator[Result]: ...

    def further_listings(self, plan: PlatformPlan) -> Listings:
        """Beyond those that every stack needs."""
        return karpenter_listings(self.aws, self.cluster, self.owner) if plan.needs.karpenter_pools else {}


class _OwnCluster(Target):
    is_ours = True

    def complete(self, plan: PlatformPlan, root: Path) -> Generator[Result, None, PlatformPlan | None]:
        yield from ()
        return plan

    def deployed(self) -> Deployed | None:
        return find_deployed(self.aws, self.cluster)

    def is_new(self, live: Deployed | None) -> bool:
        return live is None

    def check_access(
        self, plan: PlatformPlan, survey: Survey, groups: Sequence[NodeGroupPlan], live: Deployed | None, *, caller: str
    ) -> Iterator[Result]:
        return Check("admin", caller).attempt(check_admin(self.aws, plan, survey, live, caller=caller))

    def check_leftovers(self) -> Iterator[Result]:
        return check_leftovers(self.aws, self.cluster)


class _ExistingCluster(Target):
    is_ours = False

    def complete(self, plan: PlatformPlan, root: Path) -> Generator[Result, None, PlatformPlan | None]:
        return plan_on_found(self.aws, plan, owner=self.owner, root=root)

    def deployed(self) -> Deployed | None:
        return find_deployed(self.aws, self.cluster, owner=self.owner)

    def is_new(self, live: Deployed | None) -> bool:
        return not has_begun(self.aws, self.cluster, self.owner)

    def check_access(
        self, plan: PlatformPlan, survey: Survey, groups: Sequence[NodeGroupPlan], live: Deployed | None, *, caller: str
    ) -> Iterator[Result]:
        return check_inside(self.aws, plan, groups, owner=self.owner, caller=caller)

    def check_leftovers(self) -> Iterator[Result]:
        instances = left_by_karpenter(self.aws, self.cluster, self.owner)
        yield from Check("leftover", "Karpenter's instances").attempt(instances)
        yield Check("leftover", self.cluster).skipped("What its CNI and its drivers leave is for its owner to judge.")

    def further_listings(self, plan: PlatformPlan) -> Listings:
        attached = partial(attachments, self.aws, self.cluster, self.owner)
        return {**super().further_listings(plan), "node groups and access entries": attached}


def target_of(aws: Aws, spec: ClusterSpec, stack: Stack) -> Target:
    owner = own_name(spec, project=stack.project.name, stack=stack.name)
    return _ExistingCluster(aws, spec.existing, owner) if spec.existing else _OwnCluster(aws, owner, owner)
