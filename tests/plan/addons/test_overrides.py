"""A user's `helmValues` add to ours, and one that breaks the platform says what it breaks."""

import re

import pytest

from eks_gpu.core.findings import Report
from eks_gpu.core.versions import KARPENTER_CRDS, KSERVE_CRDS
from eks_gpu.plan.addons import ADDONS
from eks_gpu.plan.addons.addon import plan_addon
from tests.support.chart_values import EVERY_CHART, NO_TEAMS, PROMETHEUS, merged, nested, with_values
from tests.support.findings import planned

OPERATOR, AUTOSCALER, EFA = "gpu-operator", "cluster-autoscaler", "aws-efa-k8s-device-plugin"
BALANCER = "aws-load-balancer-controller"
SERVER = "prometheus.prometheusSpec"


def env(**variables):
    return [{"name": name, "value": value} for name, value in variables.items()]


# The chart, the path, a value that breaks something, one that does not, and words of the warning.
CASES = [
    (PROMETHEUS, "fullnameOverride", "mon", PROMETHEUS, "no Triton service would scale"),
    (PROMETHEUS, "nameOverride", "mon", "prometheus", "no Triton service would scale"),
    (PROMETHEUS, "prometheus.enabled", False, True, "no Triton service would scale"),
    (PROMETHEUS, "prometheus", None, {}, "key is empty"),
    (PROMETHEUS, "prometheus.service.port", 80, 9090, "would not answer"),
    (PROMETHEUS, f"{SERVER}.routePrefix", "/prometheus", "/", "would not answer"),
    (PROMETHEUS, f"{SERVER}.shards", 2, 1, "only some of the series"),
    (PROMETHEUS, "cleanPrometheusOperatorObjectNames", True, False, "leave the volume"),
    (PROMETHEUS, f"{SERVER}.storageSpec.volumeClaimTemplate.spec.resources.requests.storage", "1Ti", "50Gi", "diskGib"),
    (PROMETHEUS, f"{SERVER}.serviceMonitorSelectorNilUsesHelmValues", True, False, "ignore the monitors"),
    (
        PROMETHEUS,
        f"{SERVER}.podMonitorSelector",
        {"matchLabels": {"team": "a"}},
        {"matchExpressions": [{"key": "skip", "operator": "DoesNotExist"}]},
        "ignore the monitors",
    ),
    (PROMETHEUS, "prometheusOperator.denyNamespaces", ["inference"], ["scratch"], "ignore the monitors"),
    (PROMETHEUS, "kube-state-metrics.collectors", ["pods"], ["pods", "nodes", "deployments"], "kube-state-metrics"),
    (PROMETHEUS, "alertmanager.enabled", False, True, "No alert would reach"),
    (PROMETHEUS, "defaultRules.disabled.Watchdog", True, False, "heartbeat"),
    (
        PROMETHEUS,
        "alertmanager.config.route.routes",
        [{"matchers": ['alertname = "Watchdog"'], "receiver": "null"}],
        [{"matchers": ['team="a"'], "receiver": "null"}],
        "heartbeat",
    ),
    (PROMETHEUS, "grafana.sidecar.dashboards.searchNamespace", "mine", "mine,monitoring", "dashboards would not show"),
    (PROMETHEUS, "grafana.replicas", 2, 1, "attaches to one node"),
    (PROMETHEUS, "prometheus-node-exporter.tolerations", None, [], "takes the place of all"),
    (OPERATOR, "devicePlugin.enabled", False, True, "no GPU"),
    (OPERATOR, "driver.enabled", None, False, "operator's own"),
    (OPERATOR, "devicePlugin.config.data", {"mps-2": "version: v1"}, {"mine": "version: v1"}, "would not offer"),
    (OPERATOR, "devicePlugin.env", env(MOFED_ENABLED="true"), env(MOFED_ENABLED="false", A="b"), "EFA devices"),
    (OPERATOR, "migManager.env", env(A="b", WITH_REBOOT="false"), env(A="b"), "reboot"),
    (OPERATOR, "migManager.enabled", False, True, "layouts"),
    (OPERATOR, "gfd.enabled", False, True, "MPS and MIG"),
    (OPERATOR, "dcgmExporter.env", None, [], "shared GPU"),
    (OPERATOR, "dcgmExporter.serviceMonitor.enabled", False, True, "no GPU metrics"),
    (OPERATOR, "node-feature-discovery.worker.nodeSelector", {"a": "b"}, {"kubernetes.io/os": "linux"}, "no GPU"),
    (AUTOSCALER, "image.tag", "v1.36.0", "v1.35.9", "the cluster runs 1.35"),
    (AUTOSCALER, "autoDiscovery.clusterName", "theirs", "ours", "no pool would grow"),
    (AUTOSCALER, "rbac.serviceAccount.name", "mine", AUTOSCALER, "IAM role"),
    (AUTOSCALER, "rbac.serviceAccount.annotations", None, {"a": "b"}, "IAM role"),
    (AUTOSCALER, "extraArgs.skip-nodes-with-local-storage", True, "false", "for ever"),
    ("keda", "watchNamespace", "mine", "mine,inference", "hold inference"),
    ("keda", "metricsServer.enabled", False, True, "No Triton service would scale"),
    (BALANCER, "serviceAccount.create", False, True, "IAM role"),
    (BALANCER, "loadBalancerClass", "mine", "service.k8s.aws/nlb", "no load balancer"),
    (BALANCER, "watchNamespace", "mine", "inference", "no load balancer"),
    (BALANCER, "enableWafv2", True, False, "role allows"),
    (EFA, "nodeSelector", {"eks-gpu/pool": "mig"}, {"eks-gpu/pool": "efa"}, "offer no interface"),
]


@pytest.mark.parametrize(("chart", "path", "bad", "good", "says"), CASES, ids=[case[1] for case in CASES])
def test_a_value_that_breaks_the_platform_says_what_breaks(chart, path, bad, good, says):
    plan, [warning] = with_values(chart, nested(path, bad))

    assert plan is not None
    assert f"{warning.path}.".startswith(f"helmValues.{chart}.{path}.")
    assert says in warning.message
    assert with_values(chart, nested(path, good))[1] == []


@pytest.mark.parametrize(
    ("chart", "path"),
    [(OPERATOR, "migManager.enabled"), (OPERATOR, "gfd.enabled"), (PROMETHEUS, "alertmanager.enabled")],
)
def test_a_part_that_the_stack_does_not_use_may_be_turned_off(chart, path):
    assert planned(helmValues={chart: nested(path, False)})[1].at("helmValues").warnings == []


@pytest.mark.parametrize("chart", ["keda", BALANCER, EFA])
def test_values_for_a_chart_that_is_not_installed_do_nothing(chart):
    [warning] = planned(helmValues={chart: {"podLabels": {"a": "b"}}})[1].at("helmValues").warnings

    assert (warning.path, warning.code) == (f"helmValues.{chart}", "unused-values")
    assert with_values(chart, {"podLabels": {"a": "b"}})[1] == []


def test_values_are_judged_even_when_the_version_is_refused():
    _, report = planned(cluster={"version": "1.20"}, helmValues={AUTOSCALER: {"replicaCount": 0}})

    assert {"cluster.version", f"helmValues.{AUTOSCALER}.replicaCount"} <= {found.path for found in report.findings}


def reliances():
    plans = planned(**EVERY_CHART)[0].addons
    return [
        (chart, path)
        for chart, plan in plans.items()
        for reliance in plan.addon.reliances(plan.needs, {})
        for path in reliance.values
    ]


@pytest.mark.parametrize("junk", [None, "x", 7, [None, {"name": []}], {"a": {}}, "$(secret:a)"], ids=repr)
def test_a_value_of_any_shape_is_judged_without_a_crash(junk):
    plans = planned(**EVERY_CHART)[0].addons

    for chart, path in reliances():
        report = Report("helmValues")
        plan_addon(plans[chart].addon, plans[chart].needs, nested(path, junk), report)
        assert all(found.message.endswith(".") for found in report.findings)


def test_every_value_that_is_watched_is_one_that_the_chart_has(upstream):
    """By its last key, since the charts list some only in comments."""
    subcharts = {PROMETHEUS: ("grafana", "kube-state-metrics"), OPERATOR: ("node-feature-discovery",)}
    # Read by the templates, or by the operator behind them, though values.yaml does not list them.
    unlisted = {"emptyDir", "ephemeral", "EnableServiceController", "value"}
    texts = {
        addon.chart.name: "".join(
            (upstream / "charts" / name / "values.yaml").read_text()
            for name in (addon.chart.name, *subcharts.get(addon.chart.name, ()))
        )
        for addon in ADDONS
        if addon.chart not in (KARPENTER_CRDS, KSERVE_CRDS)  # they have nothing to set
    }
    keys = [(chart, path.rpartition(".")[2]) for chart, path in reliances()]

    assert {chart for chart, _ in keys} == texts.keys()
    assert {key for chart, key in keys if not re.search(rf"\b{key}:", texts[chart])} - {"Watchdog"} <= unlisted


@pytest.mark.parametrize(
    ("part", "ours"),
    [("migManager", "WITH_REBOOT"), ("devicePlugin", "MOFED_ENABLED"), ("dcgmExporter", "KUBERNETES_VIRTUAL_GPUS")],
)
def test_a_variable_joins_ours(part, ours):
    names = [entry["name"] for entry in merged(OPERATOR, {part: {"env": env(MINE="1")}})[part]["env"]]

    assert ours in names
    assert names[-1] == "MINE"


@pytest.mark.parametrize(
    ("theirs", "kind"),
    [(["nodes=[team]"], "nodes"), (["pods=[a],nodes=[team,b]"], "nodes"), (["*=[team]"], "*")],
)
def test_the_labels_that_a_user_allows_join_ours_in_one_entry(theirs, kind):
    values = merged(PROMETHEUS, {"kube-state-metrics": {"metricLabelsAllowlist": theirs}})
    [entry] = (one for one in values["kube-state-metrics"]["metricLabelsAllowlist"] if one.startswith(f"{kind}="))

    assert {"eks-gpu/pool", "team"} <= set(entry.partition("[")[2].rstrip("]").split(","))


def test_a_receiver_and_its_route_join_ours_and_the_grouping_is_the_users():
    route = {"matchers": ['team="a"'], "receiver": "mine"}
    theirs = {"route": {"group_by": ["..."], "routes": [route]}, "receivers": [{"name": "null"}, {"name": "mine"}]}

    config = merged(PROMETHEUS, {"alertmanager": {"config": theirs}}, **NO_TEAMS)["alertmanager"]["config"]

    names = [receiver["name"] for receiver in config["receivers"]]
    assert {"null", "slack", "heartbeat", "mine"} <= set(names)
    assert len(names) == len(set(names))
    assert config["route"]["routes"][0]["receiver"] == "heartbeat"
    assert [one["receiver"] for one in config["route"]["routes"][-2:]] == ["mine", "slack"]
    assert config["route"]["group_by"] == ["..."]


def test_a_route_for_every_namespace_leaves_watchdog_alone_and_says_what_it_hides():
    route = {"matchers": ['namespace=~".*"'], "receiver": "mine"}
    values = nested("alertmanager.config.route.routes", [route])

    routes = merged(PROMETHEUS, values, **NO_TEAMS)["alertmanager"]["config"]["route"]["routes"]
    assert routes[0]["receiver"] == "heartbeat"
    assert ["`continue: true`" in found.message for found in with_values(PROMETHEUS, values)[1]] == [True]
    route["continue"] = True
    assert with_values(PROMETHEUS, values)[1] == []


@pytest.mark.parametrize(
    ("values", "says"),
    [
        ({"prometheus.enabled": False}, "Nest enabled under prometheus"),
        ({"grafana": {"env": {"GF_SMTP_PASSWORD": "$(secret:oauth)"}}}, "Move this to `envRenderSecret`"),
    ],
)
def test_a_value_that_helm_takes_in_another_way_is_warned_of(values, says):
    assert [says in found.message for found in with_values(PROMETHEUS, values)[1]] == [True]


def test_a_configuration_without_the_teams_route_is_warned_of():
    team = {"teams": {"search": {"roles": ["arn:aws:iam::210987654321:role/search"]}}}
    _, report = planned(
        cluster=team, helmValues={PROMETHEUS: nested("alertmanager.alertmanagerSpec.configSecret", "x")}
    )
    assert ["could page" in found.message for found in report.at("helmValues").warnings] == [True]


@pytest.mark.parametrize("matching", [{"match": {"alertname": "Watchdog"}}, {"matchers": ['namespace = "search"']}])
def test_a_users_route_for_watchdog_or_a_namespace_is_not_shadowed_by_ours(matching):
    route = matching | {"receiver": "mine"}

    values = merged(PROMETHEUS, nested("alertmanager.config.route.routes", [route]), **NO_TEAMS)

    assert values["alertmanager"]["config"]["route"]["routes"][0] == route


@pytest.mark.parametrize("value", ["an-example-value", "$(secret:oauth)"])
def test_a_secret_in_grafanas_ini_is_sent_to_its_variable(value):
    ini = nested(("grafana", "grafana.ini", "auth.generic_oauth", "client_secret"), value)
    variable = "GF_AUTH_GENERIC_OAUTH_CLIENT_SECRET"

    plan, [error] = with_values(PROMETHEUS, ini)
    ini["grafana"]["assertNoLeakedSecrets"] = False
    unasserted, [warning] = with_values(PROMETHEUS, ini)

    assert plan is None
    assert unasserted is not None
    assert all(f"envRenderSecret: {{{variable}: $(secret:myKey)}}" in found.message for found in (error, warning))
    assert with_values(PROMETHEUS, nested(f"grafana.envRenderSecret.{variable}", "$(secret:myKey)"))[1] == []
