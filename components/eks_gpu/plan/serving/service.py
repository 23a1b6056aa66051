"""Plans every Triton service of a stack."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from eks_gpu.core.findings import Report
from eks_gpu.core.registries import NO_MIRROR, Mirror
from eks_gpu.plan.addons import platform_namespaces
from eks_gpu.plan.pools.pool import PoolPlan
from eks_gpu.plan.serving.downloads import check_downloads
from eks_gpu.plan.serving.engine_metrics import check_engine_metrics
from eks_gpu.plan.serving.engines import Engines, check_engines, plan_engines
from eks_gpu.plan.serving.groups import SET_SUFFIX, Group, across_nodes, plan_group
from eks_gpu.plan.serving.https import Https, check_https, plan_https
from eks_gpu.plan.serving.image import Image, plan_image
from eks_gpu.plan.serving.launch import GRPC_PORT, HTTP_PORT, OPENAI_PORT, Launch, plan_launch
from eks_gpu.plan.serving.local_copy import needs_local_copy
from eks_gpu.plan.serving.model_fit import check_fit, cuda_processes
from eks_gpu.plan.serving.models.files import ModelFiles, read_model_files
from eks_gpu.plan.serving.models.loading import Loading, plan_loading
from eks_gpu.plan.serving.models.model import Contents, Repository
from eks_gpu.plan.serving.mps import check_mps_clients
from eks_gpu.plan.serving.pod_resources import PodResources, plan_resources
from eks_gpu.plan.serving.rollouts import Rollout, Tenant, plan_rollouts
from eks_gpu.plan.serving.scaling import Scaling, plan_scaling
from eks_gpu.plan.serving.weights import plan_weights
from eks_gpu.spec.triton import Api, Backend, TritonSpec

HEADLESS_SUFFIX, VPC_SUFFIX = "-headless", "-vpc"


@dataclass(frozen=True)
class ServicePlan:
    name: str
    spec: TritonSpec
    pool: PoolPlan
    source_image: str
    triton_release: str
    launch: Launch
    pod: PodResources
    rollout: Rollout
    scaling: Scaling | None
    model_files: ModelFiles | None
    engines: Engines | None
    mirror: Mirror = NO_MIRROR
    group: Group | None = None

    @property
    def image(self) -> str:
        return self.mirror.image(self.source_image)

    @property
    def startup_seconds(self) -> int:
        return self.spec.startup_seconds

    @property
    def drain_seconds(self) -> int:
        """Triton refuses connections from SIGTERM on, so that waits until nothing sends it new ones."""
        return 90 if self.spec.has_load_balancer else 15

    @property
    def grace_seconds(self) -> int:
        return self.drain_seconds + self.launch.exit_timeout_seconds + 15

    @property
    def update_seconds(self) -> int:
        """Pods are replaced in turn. The first may need a node and the image; the others take a freed slot."""
        if self.group:  # each downloads its weights anew, and a further group comes before the first is replaced
            turns = max(1, self.spec.replicas.max) + self.rollout.max_surge
            return turns * (self.startup_seconds + self.grace_seconds)
        further = max(0, self.spec.replicas.max - 1)
        return self.startup_seconds + self.drain_seconds + further * (self.startup_seconds // 4 + self.drain_seconds)

    @property
    def can_start(self) -> bool:
        return self.pool.block_phase in (None, "running")

    @property
    def https(self) -> Https | None:
        return plan_https(self.name, self.spec, self.launch.client_ports)

    @property
    def http_endpoint(self) -> str | None:
        return f"http://{self._host}:{HTTP_PORT}" if self.launch.serves_kserve else None

    @property
    def grpc_endpoint(self) -> str | None:
        return f"{self._host}:{GRPC_PORT}" if self.launch.serves_kserve else None

    @property
    def openai_endpoint(self) -> str | None:
        return f"http://{self._host}:{OPENAI_PORT}/v1" if self.spec.api is Api.OPENAI else None

    @property
    def _host(self) -> str:
        return f"{self.name}.{self.spec.namespace}.svc.cluster.local"


@dataclass(frozen=True)
class _Draft:
    """A service before its neighbours on the pool are counted."""

    tenant: Tenant
    image: Image
    launch: Launch
    scaling: Scaling | None
    model_files: ModelFiles | None
    cuda_processes: int
    group: Group | None


def plan_services(
    services: Mapping[str, TritonSpec],
    pools: Mapping[str, PoolPlan | None],
    report: Report,
    *,
    root: Path,
    team_namespaces: Collection[str] = (),
    buckets: Mapping[str, Contents] | None = None,
    mirror: Mirror = NO_MIRROR,
    has_internet: bool = True,
) -> dict[str, ServicePlan]:
    """The report is at `triton`. A refused service is left out, and a pool that is None was refused already.

    `buckets` has what doctor found at services' s3:// addresses. A deployment is planned without.
    """
    drafts = []
    for name, spec in sorted(services.items()):
        _check_names(name, services, team_namespaces, report.at(name))
        check_https(name, services, report.at(name, "expose"))
        if draft := _draft(name, spec, pools, report.at(name), root, (buckets or {}).get(name), has_internet):
            drafts.append(draft)
    plans = {}
    for pool_name, pool in pools.items():
        on_pool = [draft for draft in drafts if draft.tenant.spec.pool == pool_name]
        if pool is None or not on_pool:
            continue
        rollouts = plan_rollouts(pool, [draft.tenant for draft in on_pool], report)
        check_mps_clients(pool, [(draft.tenant, draft.cuda_processes) for draft in on_pool], report)
        for draft in on_pool:
            name = draft.tenant.name
            if name in rollouts and not report.at(name).errors:
                plans[name] = ServicePlan(
                    name=name,
                    spec=draft.tenant.spec,
                    pool=pool,
                    source_image=draft.image.reference,
                    mirror=mirror,
                    triton_release=draft.image.release,
                    launch=draft.launch,
                    pod=draft.tenant.pod,
                    rollout=rollouts[name],
                    scaling=draft.scaling,
                    model_files=draft.model_files,
                    engines=plan_engines(name, draft.tenant.spec, draft.image.reference, pool, draft.tenant.pod),
                    group=draft.group,
                )
    return dict(sorted(plans.items()))


def _draft(
    name: str,
    spec: TritonSpec,
    pools: Mapping[str, PoolPlan | None],
    report: Report,
    root: Path,
    bucket: Contents | None,
    has_internet: bool,
) -> _Draft | None:
    if spec.pool not in pools:
        report.at("pool").error("unknown-pool", f"There is no GPU pool {spec.pool}. Choose among {', '.join(pools)}.")
    pool = pools.get(spec.pool)
    loading = plan_loading(spec, report.at("args"))
    model_files = _model_files(spec, report, root)
    repository = _repository(model_files.contents if model_files else bucket, loading, report)
    if repository and spec.spans_nodes and spec.backend is Backend.VLLM:
        repository = across_nodes(spec, repository, report.at("models"))
    known_errors = len(report.errors)
    size = sum(model_files.contents.sizes.values()) if model_files else _bytes_fetched(spec, repository)
    weights = plan_weights(spec, repository)
    pod = plan_resources(spec, pool, report, models_bytes=size, weights=weights) if pool else None
    fits_a_node = len(report.errors) == known_errors
    image = plan_image(spec, pool, report)
    known_errors = len(report.errors)
    group = plan_group(name, spec, pool, image.release, report)
    if len(report.errors) > known_errors:
        pod = None  # what it would need of the pool is not worth a second error
    if repository:
        check_fit(
            spec, repository, pool, pod, image.release, report.lenient() if loading.survives_a_bad_model else report
        )
    if not has_internet:
        check_downloads(spec, repository, report)
    check_engines(spec, repository, report.at("optimize"))
    launch = plan_launch(spec, repository, image.release, report, group)
    scaling = plan_scaling(name, spec, repository, report.at("autoscaling"))
    check_engine_metrics(spec, repository, image.release, report)
    return (
        _Draft(Tenant(name, spec, pod), image, launch, scaling, model_files, cuda_processes(repository), group)
        if pod and fits_a_node
        else None
    )


def _repository(contents: Contents | None, loading: Loading, report: Report) -> Repository | None:
    if contents is None:
        return None
    from eks_gpu.plan.serving.models.repository import read_repository  # only a stack with files waits for protobuf

    return read_repository(contents, loading, report)


def _bytes_fetched(spec: TritonSpec, repository: Repository | None) -> int | None:
    """Triton itself takes from a bucket only the models that it loads."""
    if repository is None:
        return None
    fetched = ("",) if needs_local_copy(spec) else tuple(f"{model.name}/" for model in repository.at_start)
    return sum(size for key, size in repository.contents.sizes.items() if key.startswith(fetched))


def _model_files(spec: TritonSpec, report: Report, root: Path) -> ModelFiles | None:
    if not spec.uploads_models:
        return None
    for key, value in (("modelsRegion", spec.models_region), ("modelsKmsKey", spec.models_kms_key)):
        if value:
            report.at(key).error("only-for-s3", f"A folder goes to the stack's own bucket. Remove `{key}`.")
    return read_model_files(spec.models, report.at("models"), root=root)


def _check_names(name: str, services: Mapping[str, TritonSpec], teams: Collection[str], report: Report) -> None:
    namespace = services[name].namespace
    if namespace.startswith("kube-") or namespace in platform_namespaces():
        report.at("namespace").error(
            "reserved-namespace", f"{namespace} is for the cluster's own parts. Choose another, such as inference."
        )
    elif namespace in teams:
        report.at("namespace").error(
            "team-namespace",
            f"{namespace} belongs to a team, whose members could edit this service and read its secrets, and whose"
            " quota would refuse its pods. Set another `namespace`; the team can call the service from its own.",
        )
    if (namespace, name) == ("default", "kubernetes"):
        report.error("name-taken", "The API server's own Service has this name. Rename the service.")
    for suffix in (HEADLESS_SUFFIX, VPC_SUFFIX, SET_SUFFIX):
        other = name.removesuffix(suffix)
        if other != name and other in services and (suffix != SET_SUFFIX or services[other].spans_nodes):
            report.error("name-taken", f"{other} keeps the name {name} for one of its Services. Rename this service.")
