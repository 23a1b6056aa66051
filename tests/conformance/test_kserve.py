"""The real cert-manager and KServe, on a team's InferenceServices. The tests run in order, and the last destroys."""

import json
import shutil

import pytest
import yaml

from eks_gpu.observability.dashboards.triton import TRITON
from eks_gpu_sandbox.kube.api import Api, dig, has_condition, labels_of, reference
from eks_gpu_sandbox.monitoring.prometheus import query
from eks_gpu_sandbox.serving import triton
from eks_gpu_sandbox.serving.inference import try_inference
from tests.support.account import having
from tests.support.cluster import eventually
from tests.support.deployment import REPOSITORY, Deployment
from tests.support.teams import refusal, workload

pytestmark = pytest.mark.conformance

EXAMPLE = REPOSITORY / "examples/kserve"
AS_THE_TEAM = ("--as=someone", "--as-group=eks-gpu:team:search", "--namespace=search")
SERVICES = ("serving.kserve.io/v1beta1", "InferenceService")
CHANGES = {
    "gpuPools.whole": {"instanceType": "g6.xlarge", "nodes": 1},
    "gpuPools.sliced": {"instanceType": "g6.2xlarge", "nodes": 1, "sharing": {"mode": "time-slicing", "replicas": 4}},
    "gpuPools.mps": {"instanceType": "g6.2xlarge", "nodes": 1, "sharing": {"mode": "mps", "replicas": 4}},
    **{f"cluster.teams.search.pools.{pool}": 1 for pool in ("whole", "sliced", "mps")},
}


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    deployment = Deployment(tmp_path_factory.mktemp("kserve").resolve(), "kserve")
    shutil.copy(EXAMPLE / deployment.stack_file.name, deployment.stack_file)
    deployment.edit(CHANGES)
    try:
        s3, models = deployment.start().aws("s3"), REPOSITORY / "models/example"
        s3.create_bucket(Bucket="acme-models")
        for file in filter(lambda path: path.is_file(), models.rglob("*")):
            s3.put_object(Bucket="acme-models", Key=f"search/{file.relative_to(models)}", Body=file.read_bytes())
        yield deployment
    finally:
        deployment.stop()


@pytest.fixture
def api(stack):
    return Api(stack.sandbox.kubeconfig)


@pytest.fixture(scope="module")
def embedder(stack):
    """The example's pod, once its Triton is ready."""
    stack.kubectl(*AS_THE_TEAM, "apply", "-f", EXAMPLE / "inference-service.yaml")
    api = Api(stack.sandbox.kubeconfig)
    return eventually(lambda: next((pod for pod in pods(api, "embedder") if has_condition(pod, "Ready")), None), 180)


def pods(api, service):
    return api.find("v1", "Pod", "search", labels=f"serving.kserve.io/inferenceservice={service}")


def serve(stack, name, runtime, model=None, **predictor):
    """The example under another name. Its bucket does not exist, so no server is started."""
    item = yaml.safe_load((EXAMPLE / "inference-service.yaml").read_text()) | {"metadata": {"name": name}}
    item["spec"]["predictor"] |= predictor
    item["spec"]["predictor"]["model"] |= {"runtime": runtime, "storageUri": "s3://elsewhere/models/", **(model or {})}
    stack.kubectl(*AS_THE_TEAM, "apply", "-f", "-", stdin=json.dumps(item))


def placed(api, service):
    return eventually(lambda: next((pod for pod in pods(api, service) if dig(pod, "spec.nodeName")), None), 120)


def pool_of(api, pod):
    return labels_of(api.get("v1", "Node", pod["spec"]["nodeName"]))["eks-gpu/pool"]


def why_no_pod(api, service):
    def said():
        conditions = dig(api.get("apps/v1", "Deployment", f"{service}-predictor", "search"), "status.conditions", [])
        return next((one["message"] for one in conditions if one["type"] == "ReplicaFailure"), None)

    return eventually(said, 120)


def used(api, quota, resource):
    return api.get("v1", "ResourceQuota", quota, "search")["status"]["used"][f"requests.{resource}"]


def test_the_example_becomes_a_pod_on_its_slice_and_counts_in_the_quota(api, embedder):
    requests = embedder["spec"]["containers"][0]["resources"]["requests"]

    assert pool_of(api, embedder) == "a100"
    assert {name: count for name, count in requests.items() if "nvidia" in name} == {"nvidia.com/mig-1g.5gb": "1"}
    assert used(api, "gpu-slots", "nvidia.com/mig-1g.5gb") == "1"
    eventually(lambda: has_condition(api.get(*SERVICES, "embedder", "search"), "Ready"))
    assert api.find("networking.k8s.io/v1", "Ingress") == []


def test_the_storage_initializer_has_the_teams_role_and_the_region(stack, api, embedder):
    (initializer,) = embedder["spec"]["initContainers"]
    variables = {one["name"]: one.get("value") for one in initializer["env"]}
    account = api.get("v1", "ServiceAccount", embedder["spec"]["serviceAccountName"], "search")

    assert initializer["args"] == ["s3://acme-models/search/", "/mnt/models"]
    assert variables["AWS_DEFAULT_REGION"] == "us-east-1"
    assert "AWS_ENDPOINT_URL" not in variables
    assert stack.outputs()["teams"]["search"]["roleArn"] in account["metadata"]["annotations"].values()


def test_the_pod_would_pass_even_the_restricted_level(stack, embedder):
    label = ("label", "--dry-run=server", "--overwrite", "namespace", "search")
    assert stack.kubectl(*label, "pod-security.kubernetes.io/enforce=restricted").stderr == ""


def test_the_runtimes_arguments_start_a_triton_that_answers_and_shows_on_the_dashboard(stack, embedder):
    inference = try_inference("embedder", f"http://127.0.0.1:{triton.local_ports(embedder)['http']}")
    assert [(one["name"], one["shape"]) for one in inference.answer["outputs"]] == [("EMBEDDING", [1, 64])]

    chosen = {"$namespace": "search", "$service": "embedder-predictor", "$model": "embedder", "$__rate_interval": "2m"}
    panels = {panel.title: panel for row in TRITON.rows.values() for panel in row}

    def shown(title):
        found = []
        for text in panels[title].queries.values():
            for variable, value in chosen.items():
                text = text.replace(variable, value)
            found += query(stack.sandbox, text)
        return found

    ((labels, _),) = eventually(lambda: shown("Requests"), 180)
    assert labels == {"namespace": "search", "service": "embedder-predictor", "model": "embedder"}
    eventually(lambda: [value for _, value in shown("Replicas")] == [1, 1], 120)
    assert [value for _, value in query(stack.sandbox, 'up{job="triton", service="embedder-predictor"}')] == [1]


@pytest.mark.parametrize("pool", ["whole", "sliced", "mps"])
def test_with_its_priority_class_a_service_lands_on_each_other_kind_of_pool(stack, api, pool):
    serve(
        stack, pool, f"triton-{pool}", {"resources": {"limits": {"memory": "2Gi"}}}, priorityClassName=f"eks-gpu-{pool}"
    )
    pod = placed(api, pool)

    (server,) = pod["spec"]["containers"]
    assert pool_of(api, pod) == pool
    assert used(api, f"gpu-slots-{pool}", "nvidia.com/gpu") == "1"
    assert server["resources"]["requests"]["memory"] == "2Gi"
    assert ("/dev/shm" in [mount["mountPath"] for mount in server["volumeMounts"]]) == (pool != "mps")


def test_the_teams_rules_hold_and_verify_says_why_a_service_has_no_pod(stack, api, embedder):
    serve(stack, "classless", "triton-whole")
    serve(stack, "large", "triton-a100-3g.20gb")
    assert "Set priorityClassName" in why_no_pod(api, "classless")
    assert "exceeded quota" in why_no_pod(api, "large")

    results = json.loads(stack.run("eks-gpu", "verify", stack.stack, "--json", check=False).stdout)["results"]
    warnings = {one["subject"]: one["message"] for one in having(results, "kserve", "warning")}
    assert warnings.keys() == {"search/classless", "search/large"}
    assert "exceeded quota" in warnings["search/large"]
    fine = {one["subject"] for one in having(results, "kserve", "ok")}
    assert {"controller", "search/embedder", *stack.outputs()["kserveRuntimes"]} <= fine


def test_a_custom_predictor_is_held_to_the_limits_of_the_system_nodes(stack, api):
    container = {"name": "kserve-container", "image": "example:1", "resources": {"limits": {"memory": "12Gi"}}}
    item = reference(*SERVICES, "hungry", "search") | {"spec": {"predictor": {"containers": [container]}}}
    stack.kubectl(*AS_THE_TEAM, "apply", "-f", "-", stdin=json.dumps(item))

    eventually(lambda: "runs on the system nodes" in str(api.current(item).get("status")), 120)
    assert api.get("apps/v1", "Deployment", "hungry-predictor", "search") is None


def test_the_team_sees_the_runtimes_and_can_change_none_nor_serve_elsewhere(stack):
    def may(*question):
        return stack.kubectl(*AS_THE_TEAM, "auth", "can-i", *question, check=False).stdout.strip()

    assert "triton-a100-1g.5gb" in stack.kubectl(*AS_THE_TEAM, "get", "clusterservingruntimes").stdout
    assert may("patch", "clusterservingruntimes") == "no"
    assert may("create", "inferenceservices", "--namespace=default") == "no"


def test_with_both_webhooks_down_other_pods_still_start(api, embedder):
    servers = [
        reference("apps/v1", "Deployment", "kserve-controller-manager", "kserve"),
        reference("apps/v1", "Deployment", "cert-manager-webhook", "cert-manager"),
    ]
    plain = workload("Pod", {"limits": {"memory": "64Mi"}})
    marked = plain | {"metadata": plain["metadata"] | {"labels": {"serving.kserve.io/inferenceservice": "embedder"}}}
    issuer = reference("cert-manager.io/v1", "Issuer", "mine", "default") | {"spec": {"selfSigned": {}}}
    try:
        for server in servers:
            api.patch(server, {"spec": {"replicas": 0}})
        eventually(lambda: all("failed calling webhook" in refusal(api, item) for item in (marked, issuer)), 120)
        assert refusal(api, plain) == ""
    finally:
        for server in servers:
            api.patch(server, {"spec": {"replicas": 1}})
    eventually(lambda: not refusal(api, marked) and not refusal(api, issuer), 180)


def test_kserve_is_not_turned_off_under_a_teams_service(stack, api, embedder):
    with stack.edited({"install.kserve": None}):
        done = stack.up(check=False)

    assert done.returncode
    assert "A team still has an InferenceService" in done.stdout
    assert has_condition(api.current(embedder), "Ready")
    assert api.get("serving.kserve.io/v1alpha1", "ClusterServingRuntime", "triton-a100-1g.5gb")
    assert api.get("apps/v1", "Deployment", "kserve-controller-manager", "kserve")


def test_turned_on_again_it_comes_to_rest(stack):
    stack.up()
    assert stack.preview("--refresh") == {}


def test_a_destroy_leaves_nothing_stuck_though_services_are_still_there(stack, api, embedder):
    assert "inferenceservice.finalizers" in api.get(*SERVICES, "embedder", "search")["metadata"]["finalizers"]
    # In two steps, since nobody could look into the cluster once it is gone.
    charts = [
        one["urn"]
        for one in stack.resources()
        if one["type"].endswith(":Release") and one["inputs"]["name"] in ("cert-manager", "kserve-crd")
    ]
    # The engine's refresh of a few targets loads no provider for their dependents.
    targets = ("--refresh=false", "--target-dependents", *(f"--target={urn}" for urn in charts))
    stack.pulumi("destroy", "--yes", "--skip-preview", *targets)

    kinds = "crds,mutatingwebhookconfigurations,validatingwebhookconfigurations,clusterroles,clusterrolebindings,leases"
    left = stack.kubectl("get", kinds, "--output=name", "--namespace=kube-system").stdout.split()
    assert [name for name in left if "kserve" in name or "cert-manager" in name] == []
    assert api.get("v1", "Namespace", "search") is None

    stack.pulumi("destroy", "--yes", "--skip-preview")
    assert stack.aws("eks").list_clusters()["clusters"] == []
