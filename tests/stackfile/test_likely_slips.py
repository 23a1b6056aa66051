"""Values that look right, deploy, and then do nothing."""

import pytest
from pydantic import ValidationError

from eks_gpu.spec.https import JwtSpec
from eks_gpu.spec.monitoring import MonitoringSpec
from eks_gpu.spec.network import NetworkSpec
from tests.support.findings import planned
from tests.support.stack_files import only_error, review, stack_text


@pytest.mark.parametrize(
    ("url", "advice"),
    [
        ("https://10.1.2.3/keys", "private host"),
        ("https://localhost/keys", "private host"),
        ("https://keycloak.auth.svc.cluster.local/certs", "private host"),
        ("https://login.example.com/.well-known/openid-configuration", "jwks_uri"),
    ],
)
def test_keys_that_a_load_balancer_could_not_fetch_are_refused(url, advice):
    with pytest.raises(ValidationError, match=advice):
        JwtSpec(issuer="https://login.example.com", jwks_url=url)


def test_a_prometheus_that_needs_signed_requests_is_refused():
    with pytest.raises(ValidationError, match="signed requests"):
        MonitoringSpec(prometheus_url="https://aps-workspaces.us-west-2.amazonaws.com/workspaces/ws-1")


def test_the_path_that_keda_adds_is_not_asked_twice():
    assert MonitoringSpec(prometheus_url="http://p.metrics.svc/api/v1/query").prometheus_url == "http://p.metrics.svc"


def test_an_endpoint_named_after_its_product_gets_the_real_name():
    with pytest.raises(ValidationError, match="Write secretsmanager"):
        NetworkSpec(egress="none", endpoints=["secretmanager"])


@pytest.mark.parametrize(
    ("monitoring", "is_warned"),
    [
        ({}, True),
        ({"prometheusUrl": "https://thanos.corp.example"}, True),
        ({"prometheusUrl": "http://p.m.svc"}, False),
    ],
)
def test_allow_from_warns_where_it_may_shut_out_the_users_prometheus(monitoring, is_warned):
    _, report = planned(
        cluster={"existing": "shared"},
        install={"monitoring": False},
        monitoring=monitoring,
        triton={"s": {"pool": "p", "models": "s3://acme/s", "replicas": 1, "allowFrom": ["app"]}},
    )
    assert ("no-prometheus" in {one.code for one in report.findings}) is is_warned


def team_with(pools):
    return stack_text(f"cluster: {{teams: {{t: {{roles: arn:aws:iam::210987654321:role/t, pools: {{{pools}}}}}}}}}")


@pytest.mark.parametrize(
    ("text", "fix"),
    [
        (team_with("p: 1, borrow: true"), "up a level, beside `pools`"),
        (team_with("p: 1, diskGib: 50"), "up a level, beside `pools`"),
        (team_with("p: 1, cpu: 8"), "up a level, beside `pools`"),
        (stack_text(pool="karpenter: true, capacity: [spot, on-demand]"), "`provisioner: karpenter`"),
        (stack_text(pool="limits: {gpu: 8}"), "`nodes.max`"),
        (stack_text(pool='capacity: "spot, on-demand"'), "[spot, on-demand]"),
        (stack_text(pool='zones: "us-east-1a, us-east-1b"'), "write a list"),
        (stack_text().replace("g6.xlarge", "[g6.xlarge, g6.2xlarge]"), "`fallbackTypes`"),
        (stack_text().replace("g6.xlarge", '"g6.xlarge, g6.2xlarge"'), "`fallbackTypes`"),
        (stack_text("install: {kueue: true}"), "`training`"),
    ],
    ids=lambda value: value if len(value) < 40 else "",
)
def test_a_refusal_names_the_likely_fix(tmp_path, text, fix):
    assert fix in only_error(tmp_path, text).message


@pytest.mark.parametrize("key", ["karpenter", "leaderWorkerSet", "keda", "loadBalancerController", "certManager"])
def test_a_switch_that_installs_nothing_gets_a_warning(key):
    found = [(one.severity, one.path) for one in planned(install={key: True})[1].findings]
    assert ("warning", f"install.{key}") in found


@pytest.mark.parametrize("provisioner", ["karpenter", "karpentr"])
def test_a_switch_gets_no_warning_beside_a_pool_that_may_need_it(tmp_path, provisioner):
    text = stack_text("install: {karpenter: true}", pool=f"provisioner: {provisioner}")
    assert "unused-switch" not in {one.code for one in review(tmp_path, text).findings}
