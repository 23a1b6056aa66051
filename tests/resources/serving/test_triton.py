import json

import jsonschema
import pytest
import yaml

from eks_gpu.core.findings import RefusedError
from eks_gpu.resources.serving.model_store import ModelStore
from eks_gpu.resources.serving.triton import Triton
from eks_gpu.spec.pool import GpuPoolSpec
from tests.support.mocks import declare, named, the, waits_for
from tests.support.triton import EXAMPLE, MIXED_MIG, ROOMY, ROOT, service_spec, shared

RANGE = {"min": 2, "max": 8}
PROMETHEUS = "http://prometheus.example:9090"
CANARY = "canary-value"


def alone(on=ROOMY, *, inputs=None, name="embedder", **keys):
    """One service on a cluster that is known only by its OIDC provider."""
    spec = service_spec(**keys)

    def program():
        store = ModelStore("store", region="us-east-1", bucket_name="own") if spec.needs_store else None
        arguments = {
            "pool": GpuPoolSpec.model_validate(on),
            "region": "us-east-1",
            "oidc_provider_arn": "arn:aws:iam::210987654321:oidc-provider/oidc.example/id/1",
            "oidc_issuer": "https://oidc.example/id/1",
            "store": store,
            "root": ROOT,
        }
        Triton(name, spec, **arguments | (inputs or {}))

    return declare(program)


def pod_of(declared):
    return the(declared, "Deployment").inputs["spec"]["template"]["spec"]


def container_of(declared):
    (container,) = pod_of(declared)["containers"]
    return container


def grants(declared):
    statements = json.loads(the(declared, "RolePolicy").inputs["policy"])["Statement"]
    return {statement["Action"]: statement["Resource"] for statement in statements}


@pytest.fixture(scope="module")
def plain():
    return alone()


@pytest.fixture(scope="module")
def full():
    inputs = {"prometheus_url": PROMETHEUS, "secrets": {"hfToken": CANARY}, "subnet_ids": ["subnet-a", "subnet-b"]}
    keys = {"backend": "vllm", "api": "openai", "expose": "vpc", "secretEnv": {"HF_TOKEN": "hfToken"}}
    pool = {"instanceType": "g6.12xlarge", "nodes": {"max": 8}}
    return alone(pool, inputs=inputs, replicas=RANGE, gpus=2, startupMinutes=60, **keys)


def test_alone_it_needs_no_crd_and_takes_over_no_namespace(plain):
    kinds = sorted(r.type.rpartition(":")[2] for r in plain.resources if r.custom)
    assert kinds == ["Deployment", "PodDisruptionBudget", "Role", "RolePolicy", "Service", "Service", "ServiceAccount"]


def test_the_pod_is_confined_and_can_still_write_its_caches(plain):
    pod, container = pod_of(plain), container_of(plain)
    assert pod["securityContext"]["runAsNonRoot"]
    assert container["securityContext"]["readOnlyRootFilesystem"]
    home = next(variable["value"] for variable in container["env"] if variable["name"] == "HOME")
    assert {mount["mountPath"] for mount in container["volumeMounts"]} == {"/tmp", "/dev/shm", home}
    assert ("command" not in container, container["args"][0]) == (True, "tritonserver")


def variables(container):
    return {variable["name"]: variable.get("value") for variable in container["env"]}


@pytest.mark.parametrize("keys", [{"backend": "vllm", "api": "openai"}, {"backend": "trtllm"}])
def test_the_models_are_copied_to_the_folder_that_the_server_reads(keys):
    declared = alone(**keys)
    (copy,), server = pod_of(declared)["initContainers"], container_of(declared)
    assert copy["command"][-2:] == ["s3://acme-models/embedder", "/model-repository"]
    assert "--model-repository=/model-repository" in server["args"]
    assert variables(server)["MODEL_REPOSITORY"] == "/model-repository"
    for container in (copy, server):
        assert {"name": "models", "mountPath": "/model-repository"} in container["volumeMounts"]
    assert {"name": "models", "emptyDir": {}} in pod_of(declared)["volumes"]
    assert variables(copy)["HOME"] in {mount["mountPath"] for mount in copy["volumeMounts"]}


@pytest.mark.parametrize("backend", ["default", "vllm"])
def test_a_server_that_reads_s3_itself_gets_no_copy(backend):
    declared = alone(backend=backend)
    assert "initContainers" not in pod_of(declared)
    assert "models" not in {volume["name"] for volume in pod_of(declared)["volumes"]}
    assert variables(container_of(declared))["MODEL_REPOSITORY"] == "s3://acme-models/embedder"


def test_the_copy_is_confined_and_adds_nothing_to_what_the_pod_asks_for(full):
    (copy,), server = pod_of(full)["initContainers"], container_of(full)
    assert copy["securityContext"] == server["securityContext"]
    for kind in ("requests", "limits"):
        assert copy["resources"][kind] | {"nvidia.com/gpu": "2"} == server["resources"][kind]
        assert "nvidia.com/gpu" not in copy["resources"][kind]


def test_the_copy_gets_the_buckets_region_and_only_the_secrets_for_aws():
    secrets = {"HF_TOKEN": "key", "AWS_SECRET_ACCESS_KEY": "key"}
    declared = alone(backend="trtllm", modelsRegion="eu-west-1", secretEnv=secrets, inputs={"secrets": {"key": CANARY}})
    given = variables(pod_of(declared)["initContainers"][0])
    assert given["AWS_REGION"] == "eu-west-1"
    assert given.keys() & secrets.keys() == {"AWS_SECRET_ACCESS_KEY"}


def test_a_pod_on_mps_keeps_the_daemons_shared_memory():
    assert "/dev/shm" not in {mount["mountPath"] for mount in container_of(alone(shared("mps")))["volumeMounts"]}


def test_a_pod_on_mig_asks_for_its_profile_once_the_gpu_is_partitioned():
    declared = alone({**MIXED_MIG, "taints": ["team=search:NoSchedule"]}, profile="2g.20gb")
    limits = container_of(declared)["resources"]["limits"]
    assert {key: value for key, value in limits.items() if "/" in key} == {"nvidia.com/mig-2g.20gb": "1"}
    assert pod_of(declared)["nodeSelector"].items() >= {
        ("eks-gpu/pool", "p"),
        ("nvidia.com/mig.config.state", "success"),
    }
    assert {t["key"] for t in pod_of(declared)["tolerations"]} == {"nvidia.com/gpu", "eks-gpu/sharing", "team"}


def test_startup_minutes_is_behind_every_deadline(plain, full):
    for declared, seconds in ((plain, 1800), (full, 3600)):
        deployment, probe = the(declared, "Deployment").inputs, container_of(declared)["startupProbe"]
        assert probe["periodSeconds"] * probe["failureThreshold"] == seconds
        assert deployment["spec"]["progressDeadlineSeconds"] == seconds
        assert int(deployment["metadata"]["annotations"]["pulumi.com/timeoutSeconds"]) > seconds


def test_the_grace_period_covers_the_drain_and_tritons_own_wait(plain):
    container = container_of(plain)
    assert "--exit-timeout-secs=30" in container["args"]
    assert pod_of(plain)["terminationGracePeriodSeconds"] > container["lifecycle"]["preStop"]["sleep"]["seconds"] + 30


def test_the_budget_always_lets_a_pod_go(plain):
    budget = the(plain, "PodDisruptionBudget").inputs["spec"]
    assert "minAvailable" not in budget
    assert 0 < int(budget["maxUnavailable"].removesuffix("%")) <= 50
    assert budget["unhealthyPodEvictionPolicy"] == "AlwaysAllow"


def test_the_selector_is_the_same_whatever_is_set(plain, full):
    labels = {"app.kubernetes.io/name": "triton", "app.kubernetes.io/instance": "embedder"}
    for declared in (plain, full):
        assert the(declared, "Deployment").inputs["spec"]["selector"] == {"matchLabels": labels}


def test_every_port_that_is_named_is_one_of_the_containers(plain, full):
    for declared in (plain, full):
        container = container_of(declared)
        used = {port["targetPort"] for s in named(declared, "Service") for port in s.inputs["spec"]["ports"]}
        used |= {container[f"{kind}Probe"]["httpGet"]["port"] for kind in ("startup", "readiness", "liveness")}
        assert used == {port["name"] for port in container["ports"]}
    assert container_of(full)["readinessProbe"]["httpGet"] == {"port": "openai", "path": "/health/ready"}


def test_each_pod_is_scraped_through_one_service(full):
    wanted = the(full, "ServiceMonitor").inputs["spec"]["selector"]["matchLabels"]
    services = [service.inputs["metadata"] for service in named(full, "Service")]
    assert len(services) == 3
    assert [s["name"] for s in services if wanted.items() <= s["labels"].items()] == ["embedder"]


def test_the_role_reads_its_own_prefix_and_trusts_its_own_account(plain):
    assert grants(plain) == {
        "s3:GetObject": "arn:aws:s3:::acme-models/embedder/*",
        "s3:ListBucket": "arn:aws:s3:::acme-models",
    }
    assert "system:serviceaccount:inference:embedder" in the(plain, "Role").inputs["assumeRolePolicy"]
    assert the(plain, "RolePolicy").urn in waits_for(plain, the(plain, "Deployment"))


def test_a_new_prefix_gets_a_policy_beside_the_old_one(plain):
    moved = alone(models="s3://acme-models/embedder-2")
    assert {r.urn for r in plain.resources} ^ {r.urn for r in moved.resources} == {
        the(plain, "RolePolicy").urn,
        the(moved, "RolePolicy").urn,
    }


def test_a_bucket_in_another_region_with_its_own_key():
    key = "arn:aws:kms:eu-west-1:210987654321:key/1234"
    declared = alone(modelsRegion="eu-west-1", modelsKmsKey=key)
    assert grants(declared)["kms:Decrypt"] == key
    assert {"name": "AWS_DEFAULT_REGION", "value": "eu-west-1"} in container_of(declared)["env"]


def test_a_folder_is_uploaded_before_the_pods_and_outlives_them():
    declared = alone(models=EXAMPLE)
    url = container_of(declared)["args"][1].removeprefix("--model-repository=")
    objects = named(declared, "BucketObjectv2")
    assert {f"s3://{o.inputs['bucket']}/{o.inputs['key']}".removeprefix(f"{url}/") for o in objects} == {
        "embedder/config.pbtxt",
        "embedder/1/.keep",
        "encoder/config.pbtxt",
        "encoder/1/model.py",
        "tokenizer/config.pbtxt",
        "tokenizer/1/model.py",
    }
    assert all(o.options["retainOnDelete"] for o in objects)
    assert {o.urn for o in objects} <= waits_for(declared, the(declared, "Deployment"))
    assert url.startswith("s3://own/inference/embedder/")
    assert grants(declared)["s3:GetObject"] == "arn:aws:s3:::own/inference/embedder/*"


def test_pulumi_leaves_the_count_to_the_autoscaler_and_only_then(plain, full):
    fixed, scaled = the(plain, "Deployment"), the(full, "Deployment")
    assert (fixed.inputs["spec"]["replicas"], fixed.options.get("ignoreChanges")) == (1, None)
    assert ("replicas" in scaled.inputs["spec"], scaled.options["ignoreChanges"]) == (False, ["spec.replicas"])
    scaler = the(full, "ScaledObject").inputs["spec"]
    assert (scaler["minReplicaCount"], scaler["maxReplicaCount"]) == (2, 8)
    assert scaler["scaleTargetRef"] == {"name": scaled.inputs["metadata"]["name"]}


def test_a_service_that_was_turned_off_gets_its_minimum_though_it_has_no_figures(full):
    assert the(full, "ScaledObject").inputs["metadata"]["annotations"]["autoscaling.keda.sh/force-activation"] == "true"


def test_a_secret_reaches_the_pod_by_a_name_that_changes_with_it(full):
    secret = the(full, "Secret")
    assert "name" not in secret.inputs["metadata"]
    assert secret.urn in the(full, "Deployment").property_dependencies["spec"]
    assert container_of(full)["env"][-1]["valueFrom"]["secretKeyRef"]["key"] == "HF_TOKEN"
    assert CANARY not in repr(full.resources)


def test_the_load_balancer_is_internal_and_offers_no_metrics(full):
    service = the(full, "Service", "-vpc").inputs
    annotations = service["metadata"]["annotations"]
    assert annotations["service.beta.kubernetes.io/aws-load-balancer-scheme"] == "internal"
    assert annotations["service.beta.kubernetes.io/aws-load-balancer-subnets"] == "subnet-a,subnet-b"
    assert [port["port"] for port in service["spec"]["ports"]] == [8000, 8001, 9000]
    assert "0.0.0.0/0" not in service["spec"]["loadBalancerSourceRanges"]


def test_pulumi_does_not_wait_for_a_capacity_block_that_has_not_begun(plain):
    block = {"capacityBlock": "cr-0123456789abcdef0", "start": "2099-01-01T11:30:00Z", "end": "2099-01-08T11:30:00Z"}
    waiting = alone({"instanceType": "p5.48xlarge", "zones": ["us-east-1a"], "nodes": 1, "capacity": block})
    for declared, skips in ((waiting, True), (plain, False)):
        assert ("pulumi.com/skipAwait" in the(declared, "Deployment").inputs["metadata"]["annotations"]) is skips


@pytest.mark.parametrize(
    ("keys", "says"),
    [
        ({"replicas": RANGE}, "prometheus_url"),
        ({"secretEnv": {"A": "key"}}, "require_secret"),
        ({"models": EXAMPLE, "inputs": {"store": None}}, "ModelStore"),
        ({"name": "My_Service"}, "service_name"),
        ({"inputs": {"neighbours": {"other": service_spec(replicas=20)}}}, "nodes.max to 21"),
    ],
)
def test_a_program_that_leaves_something_out_is_told_what(keys, says):
    with pytest.raises(RefusedError, match=says):
        alone(**keys)


def closed(schema):
    """The API server drops a field that the CRD does not know; here that is an error."""
    if not isinstance(schema, dict):
        return schema
    strict = {"additionalProperties": False} if schema.get("type") == "object" and "properties" in schema else {}
    return strict | {key: closed(value) for key, value in schema.items()}


@pytest.mark.parametrize("kind", ["ScaledObject", "ServiceMonitor"])
def test_custom_resources_match_their_crds(full, upstream, kind):
    crd = yaml.load((upstream / "crds" / f"{kind.lower()}.yaml").read_text(), yaml.CSafeLoader)
    resource = the(full, kind).inputs
    (version,) = [v for v in crd["spec"]["versions"] if f"{crd['spec']['group']}/{v['name']}" == resource["apiVersion"]]
    schema = closed(version["schema"]["openAPIV3Schema"]["properties"]["spec"])
    jsonschema.Draft7Validator(schema).validate(resource["spec"])


@pytest.mark.parametrize(("nodes", "kept"), [(1, 0), (2, None)])
def test_a_lone_pod_that_stops_first_keeps_no_replica_set_to_go_back_to(nodes, kept):
    """The controller takes a rollback for finished when no old pod is left, even if no new one is ready."""
    declared = alone({"instanceType": "g6.xlarge", "nodes": nodes}, replicas=1)

    assert the(declared, "Deployment").inputs["spec"].get("revisionHistoryLimit") == kept


def test_engines_are_built_on_the_pods_own_slice_and_cached_under_its_own_prefix():
    declared = alone(MIXED_MIG, profile="2g.20gb", optimize="tensorrt")
    steps = {container["name"]: container for container in pod_of(declared)["initContainers"]}
    assert list(steps) == ["copy-models", "fetch-engines", "build-engines", "save-engines"]
    assert steps["build-engines"]["resources"]["limits"]["nvidia.com/mig-2g.20gb"] == "1"
    assert steps["build-engines"]["image"] == container_of(declared)["image"]
    cache = steps["fetch-engines"]["command"][-2]
    assert cache == steps["save-engines"]["command"][-1]
    assert cache.startswith("s3://own/_engines/inference/embedder/")
    statements = [
        one for policy in named(declared, "RolePolicy") for one in json.loads(policy.inputs["policy"])["Statement"]
    ]
    writable = [one["Resource"] for one in statements if "s3:PutObject" in one["Action"]]
    assert writable == ["arn:aws:s3:::own/_engines/inference/embedder/*"]


def test_engines_need_a_bucket():
    with pytest.raises(RefusedError, match="store=ModelStore"):
        alone(optimize="tensorrt", inputs={"store": None})
