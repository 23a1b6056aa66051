"""The `monitoring` key: how much to keep, and whom to tell."""

from typing import Annotated

from pydantic import Field, model_validator

from eks_gpu.spec.base import Choice, Spec
from eks_gpu.spec.field_types import LabelKey, LabelValue, shaped
from eks_gpu.spec.grafana import GrafanaSpec
from eks_gpu.spec.prometheus_url import PrometheusUrl
from eks_gpu.spec.secret_key import SecretKey as SecretKey

ALERTMANAGER_DISK_GIB = 2
GRAFANA_DISK_GIB = 5

WorkspaceArn = Annotated[
    str,
    shaped(
        r"arn:aws[a-z-]*:aps:[a-z]{2}(-[a-z]+)+-\d:\d{12}:workspace/ws-[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}",
        "the ARN of a workspace, which `aws amp list-workspaces` shows",
    ),
]


class Severity(Choice):
    """From most to least urgent."""

    CRITICAL = "critical"
    WARNING = "warning"
    INFO = "info"


class ReceiverSpec(Spec):
    """One place that alerts go to. It may be written as the secret's key alone."""

    secret: SecretKey = Field(description="The secret config key that holds the URL, or PagerDuty's routing key.")
    min_severity: Severity | None = Field(
        default=None, description="The least urgent alerts to send. Default: critical for PagerDuty, else warning."
    )

    @model_validator(mode="before")
    @classmethod
    def _key_alone(cls, value: object) -> object:
        return {"secret": value} if isinstance(value, str) else value


class AlertsSpec(Spec):
    """Where alerts are sent. With no receiver they show only in Alertmanager and Grafana."""

    slack: ReceiverSpec | None = Field(default=None, description="A Slack incoming webhook.")
    pagerduty: ReceiverSpec | None = Field(default=None, description="A PagerDuty Events API v2 integration.")
    webhook: ReceiverSpec | None = Field(default=None, description="Any URL that takes Alertmanager's JSON.")
    heartbeat: SecretKey | None = Field(
        default=None, description="The secret config key of a URL to call every few minutes while alerting works."
    )
    runbook_url: (
        Annotated[str, shaped(r"https?://[\w.:@/%?=&~+-]+", "the https:// address of a page, with no # part")] | None
    ) = Field(default=None, description="Where you publish the runbook. Each alert then links to its entry.")

    @property
    def receivers(self) -> dict[str, ReceiverSpec]:
        kinds = {"slack": self.slack, "pagerduty": self.pagerduty, "webhook": self.webhook}
        return {kind: receiver for kind, receiver in kinds.items() if receiver}


class MonitoringSpec(Spec):
    """Prometheus, Alertmanager and Grafana."""

    retention_days: int = Field(default=15, ge=1, le=3650, description="How long Prometheus keeps samples.")
    disk_gib: int = Field(
        default=50, ge=10, le=16384, description="Prometheus's volume. The oldest samples go first when it fills."
    )
    gpu_processes: bool = Field(default=False, description="Export GPU memory per process from every GPU node.")
    alerts: AlertsSpec = Field(default_factory=AlertsSpec, description="Where alerts are sent.")
    managed_prometheus: WorkspaceArn | None = Field(
        default=None, description="The ARN of an Amazon Managed Prometheus workspace that gets a copy of every sample."
    )
    grafana: GrafanaSpec = Field(default_factory=GrafanaSpec, description="Grafana's address and single sign-on.")
    prometheus_url: PrometheusUrl | None = Field(
        default=None, description="With `install.monitoring` off: where pods reach your Prometheus."
    )
    labels: dict[LabelKey, LabelValue] = Field(
        default_factory=dict, description="The labels by which your Prometheus selects rules and monitors."
    )
    dashboard_labels: dict[LabelKey, LabelValue] = Field(
        default_factory=dict, description="Those by which your Grafana finds dashboards. Default: grafana_dashboard=1."
    )

    @property
    def secret_keys(self) -> dict[str, str]:
        """The secret config keys that this names, by their path within `monitoring`."""
        keys = {f"alerts.{kind}": receiver.secret for kind, receiver in self.alerts.receivers.items()}
        if self.grafana.oidc:
            keys["grafana.oidc.clientSecret"] = self.grafana.oidc.client_secret
        return keys | ({"alerts.heartbeat": self.alerts.heartbeat} if self.alerts.heartbeat else {})

    @property
    def volumes_gib(self) -> int:
        """The total size of the three servers' volumes."""
        return self.disk_gib + ALERTMANAGER_DISK_GIB + GRAFANA_DISK_GIB
