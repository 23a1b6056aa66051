"""A real Prometheus, configured from the cluster's objects as the Prometheus operator would configure it."""

import json
import ssl
import threading
from http.server import BaseHTTPRequestHandler

import urllib3

from eks_gpu.core.names import digest
from eks_gpu_sandbox import processes
from eks_gpu_sandbox.certificates import authority, issue
from eks_gpu_sandbox.errors import SandboxError
from eks_gpu_sandbox.helm.releases import GPU_OPERATOR
from eks_gpu_sandbox.kube.api import Api, Object, dig
from eks_gpu_sandbox.locking import write_atomically
from eks_gpu_sandbox.monitoring import targets
from eks_gpu_sandbox.nodes.fleet import SimulatedNode
from eks_gpu_sandbox.peers import OwnUserServer
from eks_gpu_sandbox.programs import PROGRAMS, program_path
from eks_gpu_sandbox.state import HOST, Sandbox

NAME = "prometheus"
_GUARDED, _AUTHORITY = "prometheus-tls", "prometheus-authority"
_CHART = "kube-prometheus-stack"
_INTERVAL = "5s"  # for every job, whatever its monitor says: nobody waits long for a sandbox
_RULE_FIELDS = ("record", "alert", "expr", "for", "labels", "annotations")  # those that this old version knows


def start(sandbox: Sandbox) -> None:
    """It has no Unix socket, so its own port asks for a certificate. `publish` gives the plain way in."""
    config, web = sandbox.path(NAME, "prometheus.json"), sandbox.path(NAME, "web.json")
    config.touch()
    own = str(issue(sandbox, NAME, by=_AUTHORITY))
    clients = {"client_auth_type": "RequireAndVerifyClientCert", "client_ca_file": str(authority(sandbox, _AUTHORITY))}
    web.write_text(
        json.dumps({"tls_server_config": {"cert_file": own, "key_file": own, **clients}}, ensure_ascii=False)
    )
    command = [
        str(program_path(NAME)),
        f"--config.file={config}",
        f"--storage.tsdb.path={sandbox.path(NAME, 'data')}",
        "--storage.tsdb.retention.time=6h",
        # A target that a reload removes may get no stale marker, and would still show for five minutes.
        "--query.lookback-delta=30s",
        f"--web.listen-address={HOST}:{sandbox.port(_GUARDED)}",
        f"--web.config.file={web}",
        "--web.enable-lifecycle",
    ]
    processes.start(sandbox, NAME, command, ready=lambda: _is_ready(sandbox))


def publish(sandbox: Sandbox) -> None:
    """Serves it to this user alone at `sandbox.url(NAME)`, for as long as this process runs."""

    class Relay(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            kind = {"Content-Type": self.headers.get("Content-Type", "")}
            try:
                answer = _direct(sandbox).urlopen(self.command, self.path, body or None, kind, redirect=False)
            except urllib3.exceptions.HTTPError:
                self.send_error(503, "Prometheus does not answer")
                return
            self.send_response(answer.status)
            for name in answer.headers.keys() & {"Content-Type", "Location"}:
                self.send_header(name, answer.headers[name])
            self.end_headers()
            self.wfile.write(answer.data)

        def do_POST(self) -> None:
            self.do_GET()

        def log_message(self, format: str, *args: object) -> None:
            """Queries would fill the log."""

    threading.Thread(target=OwnUserServer((HOST, sandbox.port(NAME)), Relay).serve_forever, daemon=True).start()


def _direct(sandbox: Sandbox) -> urllib3.HTTPSConnectionPool:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(authority(sandbox, _AUTHORITY))
    context.load_cert_chain(issue(sandbox, "prometheus-client", by=_AUTHORITY))
    return urllib3.HTTPSConnectionPool(
        HOST, sandbox.port(_GUARDED), ssl_context=context, server_hostname=NAME, timeout=60, retries=False
    )


def query(sandbox: Sandbox, expression: str) -> list[tuple[dict[str, str], float]]:
    """The labels and the value of each series that an instant query returns."""
    answer = urllib3.request(
        "GET", f"{sandbox.url(NAME)}/api/v1/query", fields={"query": expression}, timeout=30
    ).json()
    if answer["status"] != "success":
        raise SandboxError(f"Prometheus refuses the query: {answer['error']}")
    return [(series["metric"], float(series["value"][1])) for series in answer["data"]["result"]]


def configure(
    sandbox: Sandbox, api: Api, releases: dict[str, Object], nodes: list[SimulatedNode], pods: list[Object]
) -> None:
    """Reloads Prometheus if its rules or targets have changed."""
    stack, exporters = releases.get(_CHART), f"{HOST}:{sandbox.port('simulator')}"
    jobs, groups = [], []
    if stack:
        jobs.append(targets.state_job(exporters))
        if GPU_OPERATOR in releases:
            jobs.append(targets.dcgm_job(exporters, releases[GPU_OPERATOR], nodes))
        services = api.find("v1", "Service")
        for kind, setting in (("ServiceMonitor", "serviceMonitor"), ("PodMonitor", "podMonitor")):
            for monitor in _selected(api, stack, kind, setting):
                jobs += targets.monitor_jobs(monitor, services, pods)
        groups = [group for rules in _selected(api, stack, "PrometheusRule", "rule") for group in _groups(rules)]
    intervals = {"scrape_interval": _INTERVAL, "evaluation_interval": _INTERVAL}
    files = {
        "rules.json": {"groups": groups},
        "prometheus.json": {"global": intervals, "rule_files": ["rules.json"], "scrape_configs": jobs},
    }
    if sandbox.recall("prometheus-loaded") != digest(files) and _is_ready(sandbox):
        for name, content in files.items():
            write_atomically(sandbox.path(NAME, name), json.dumps(content, indent=1, ensure_ascii=False))
        _reload(sandbox, rules=sum(len(group["rules"]) for group in groups))
        sandbox.remember("prometheus-loaded", digest(files))


def _selected(api: Api, stack: Object, kind: str, setting: str) -> list[Object]:
    """By default the chart's Prometheus sees only objects that carry its release's label."""
    own_only = dig(stack, f"values.prometheus.prometheusSpec.{setting}SelectorNilUsesHelmValues", True)
    return api.find("monitoring.coreos.com/v1", kind, labels=f"release={stack['name']}" if own_only else "")


def _groups(prometheus_rule: Object) -> list[Object]:
    metadata = prometheus_rule["metadata"]
    return [
        {
            "name": f"{metadata['namespace']}/{metadata['name']}/{group['name']}",
            "rules": [_rule(rule, group.get("labels", {})) for rule in group.get("rules", [])],
        }
        for group in dig(prometheus_rule, "spec.groups", [])
    ]


def _rule(rule: Object, group_labels: dict[str, str]) -> Object:
    """This old version knows no labels on a group."""
    return {key: rule[key] for key in _RULE_FIELDS if key in rule} | {"labels": group_labels | rule.get("labels", {})}


def _reload(sandbox: Sandbox, *, rules: int) -> None:
    if _direct(sandbox).request("POST", "/-/reload").status != 200:
        raise processes.failure(sandbox, NAME, "refuses the cluster's rules or monitors")
    version = PROGRAMS[NAME].version
    sandbox.note("real", "Prometheus", f"version {version} with the cluster's {rules} rules, scraping the real Tritons")


def _is_ready(sandbox: Sandbox) -> bool:
    try:
        return _direct(sandbox).request("GET", "/-/ready", timeout=5).status == 200
    except urllib3.exceptions.HTTPError:
        return False
