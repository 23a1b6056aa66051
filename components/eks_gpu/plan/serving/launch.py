"""The server's command line and environment."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from eks_gpu.core.findings import Report
from eks_gpu.plan.serving.api_key import FRONTEND_STARTER, KEY_VARIABLE, check_api_key, key_flags
from eks_gpu.plan.serving.flags import SERVER_FLAGS_SINCE, flag_values, is_off, unknown_flags
from eks_gpu.plan.serving.groups import Group
from eks_gpu.plan.serving.local_copy import LOCAL_REPOSITORY, needs_local_copy
from eks_gpu.plan.serving.models.model import Repository
from eks_gpu.plan.serving.openai import FRONTEND, frontend_flags
from eks_gpu.spec.triton import CREDENTIAL, Api, Backend, TritonSpec

HTTP_PORT, GRPC_PORT, METRICS_PORT, OPENAI_PORT = 8000, 8001, 8002, 9000
REPOSITORY_VARIABLE = "MODEL_REPOSITORY"
HOME = "/home/triton-server"

_HISTOGRAMS = "histogram_latencies"
_SECRET_NAME = re.compile(
    r"(?<!EOS)(?<!BOS)(?<!PAD)(?<!UNK)(?<!SEP)(?<!CLS)(?<!MASK)(?<!STOP)"
    r"(^|_)(TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|(API|ACCESS|SECRET|PRIVATE|LICENSE)_?KEY(_ID)?)$"
)
_RESERVED_VARIABLES = {
    REPOSITORY_VARIABLE: "It is set from `models`.",
    "NVIDIA_VISIBLE_DEVICES": "It would hand the pod GPUs that belong to others; use `gpus`.",
    "AWS_DEFAULT_REGION": "Use `modelsRegion` for a bucket in another region.",
    "AWS_REGION": "Use `modelsRegion` for a bucket in another region.",
}
_WIRING_FLAG = re.compile(
    r"--(kserve-)?(http|grpc|metrics|openai)-(port|address)|--host|--allow-(http|grpc|metrics)|--model-(repository|store)"
)
_RISKY_FLAGS = {
    ("--model-control-mode", "poll"): "A short S3 outage unloads every model of a polling server, on all pods at once.",
    ("--exit-on-error", "false"): "A pod with a broken model would wait unready, and give no reason.",
    ("--strict-readiness", "false"): "A pod with a broken model could take traffic from a working one.",
}


@dataclass(frozen=True)
class Health:
    port: str
    live: str
    ready: str


@dataclass(frozen=True)
class Launch:
    """Text here is already escaped for Kubernetes, which would otherwise expand `$(NAME)` and `$$`."""

    command: tuple[str, ...]
    program: tuple[str, ...]
    flags: tuple[str, ...]
    env: Mapping[str, str]
    exit_timeout_seconds: int
    api: Api
    copies_models: bool
    secret_env: Mapping[str, str]  # the config key of each variable
    serves_kserve: bool

    @property
    def client_ports(self) -> dict[str, int]:
        kserve = {"http": HTTP_PORT, "grpc": GRPC_PORT} if self.serves_kserve else {}
        return kserve | ({"openai": OPENAI_PORT} if self.api is Api.OPENAI else {})

    @property
    def metrics_port(self) -> int:
        return self.ports.get("metrics", OPENAI_PORT)

    @property
    def ports(self) -> dict[str, int]:
        """The OpenAI front end serves /metrics on its own port."""
        return self.client_ports if self.api is Api.OPENAI else {**self.client_ports, "metrics": METRICS_PORT}

    @property
    def health(self) -> Health:
        if self.api is Api.OPENAI:
            return Health("openai", live="/health/ready", ready="/health/ready")
        return Health("http", live="/v2/health/live", ready="/v2/health/ready")

    def repository(self, repository_url: str) -> str:
        """Where the server reads its models."""
        return LOCAL_REPOSITORY if self.copies_models else repository_url

    def args(self, repository_url: str) -> list[str]:
        if self.command:
            return list(self.flags)
        return [*self.program, f"--model-repository={self.repository(repository_url)}", *self.flags]


def plan_launch(
    spec: TritonSpec, repository: Repository | None, release: str, report: Report, group: Group | None = None
) -> Launch:
    _check_environment(spec, report)
    _check_arguments(spec, report)
    check_api_key(spec, release, report)
    if spec.api is Api.OPENAI and not spec.is_llm:
        report.at("api").error(
            "openai-needs-llm", "Only the LLM images serve the OpenAI API. Set `backend` to vllm or trtllm."
        )
    given = _flags(spec.args)
    timeout = given.get("--exit-timeout-secs", "")
    exit_timeout = int(timeout) if re.fullmatch(r"[0-9]{1,6}", timeout) else 120 if spec.is_llm else 30
    program: tuple[str, ...]
    generated: Mapping[str, str | None]
    if spec.command:
        program, generated = (), {}
    elif spec.api is Api.OPENAI:
        program = ("python3", "-c", FRONTEND_STARTER, FRONTEND) if spec.api_key else ("python3", FRONTEND)
        generated = frontend_flags(spec, given, repository, release, report)
    else:
        program, generated = ("tritonserver",), _server_flags(exit_timeout)
        _check_server_flags(given, release, report.at("args"))
    ours = [flag if value is None else f"{flag}={value}" for flag, value in generated.items() if flag not in given]
    if program == ("tritonserver",) and spec.backend is Backend.TRTLLM:
        # The only clock on the LLM API's requests. This flag may repeat, so a user's other setting leaves it in place.
        ours += [] if any(_HISTOGRAMS in word for word in spec.args) else [f"--metrics-config={_HISTOGRAMS}=true"]
    expanded = {REPOSITORY_VARIABLE, *spec.secret_env}
    # The front end is one process, so TensorRT-LLM must start its own workers, as in NVIDIA's instructions.
    orchestrates = FRONTEND in program and spec.backend is Backend.TRTLLM
    env = {
        # The root is read-only. Hugging Face, vLLM, PyTorch and CUDA keep their caches under the home folder.
        "HOME": HOME,
        "USER": "triton-server",
        "HF_HOME": f"{HOME}/.cache/huggingface",
        # The node's credentials are out of a pod's reach, so asking for them only delays the real error.
        "AWS_EC2_METADATA_DISABLED": "true",
        **({"TRTLLM_ORCHESTRATOR": "1"} if orchestrates else {}),
        **(group.env if group else {}),
        **spec.env,
    }
    return Launch(
        command=tuple(_escape(word, expanded) for word in spec.command),
        program=program,
        flags=(*(_escape(word) for word in ours), *key_flags(spec), *(_escape(word, expanded) for word in spec.args)),
        env={name: _escape(value) for name, value in sorted(env.items()) if name not in spec.secret_env},
        exit_timeout_seconds=exit_timeout,
        api=spec.api,
        copies_models=needs_local_copy(spec),
        secret_env=spec.secret_env | ({KEY_VARIABLE: spec.api_key} if spec.api_key else {}),
        serves_kserve=not (spec.api is Api.OPENAI and spec.api_key),
    )


def _server_flags(exit_timeout: int) -> Mapping[str, str | None]:
    return {
        "--model-control-mode": "none",
        "--exit-on-error": "true",
        "--strict-readiness": "true",
        "--exit-timeout-secs": str(exit_timeout),
        # A termination message is the log's last 2 KB, and Triton's start-up tables would push the reason out of it.
        "--log-info": "false",
        # A Service balances connections, not calls: clients find new pods only when they reconnect.
        "--grpc-max-connection-age": "120000",
        "--grpc-max-connection-age-grace": "600000",
    }


def _check_server_flags(given: Collection[str], release: str, report: Report) -> None:
    """Only warns, since a later release may have a flag that we lack."""
    for flag, fix in unknown_flags(given, SERVER_FLAGS_SINCE, release, otherwise="Remove it.").items():
        if " " not in flag:
            report.warn(
                "unknown-flag", f"Triton exits at a flag that it lacks, and {release} is not known to have {flag}.{fix}"
            )


def _flags(args: Sequence[str]) -> dict[str, str]:
    """The last of a repeated flag wins."""
    return {flag: values[-1] for flag, values in flag_values(args).items()}


def _escape(text: str, expanded: Collection[str] = ()) -> str:
    return re.sub(r"\$(?=\$|\((\w*\))?)", lambda m: "$" if m[1] and m[1][:-1] in expanded else "$$", text)


def _check_environment(spec: TritonSpec, report: Report) -> None:
    for name, value in spec.env.items():
        is_switch = value.lower() in ("", "0", "1", "true", "false")
        if CREDENTIAL.search(value) or (_SECRET_NAME.search(name.upper()) and not is_switch):
            fix = (
                "Remove it: the service reads S3 through a role of its own."
                if name.startswith("AWS_")
                else f"Write `secretEnv: {{{name}: myKey}}`, and run `pulumi config set --secret myKey`."
            )
            report.at("env", name).error(
                "plain-credential",
                f"{name} is a credential, and `env` is plain text in git, state and pod specs. {fix}",
            )
        elif name in spec.secret_env:
            report.at("env", name).error("variable-twice", f"{name} is in `secretEnv` too. Keep one of them.")
    for key, names in (("env", spec.env), ("secretEnv", spec.secret_env)):
        for name in sorted(names.keys() & _RESERVED_VARIABLES):
            report.at(key, name).error("reserved-variable", f"Remove {name}. {_RESERVED_VARIABLES[name]}")


def _check_arguments(spec: TritonSpec, report: Report) -> None:
    for key, words in (("command", spec.command), ("args", spec.args)):
        if any(CREDENTIAL.search(word) for word in words):
            report.at(key).error(
                "plain-credential",
                f"`{key}` holds a credential in plain text. Put it in `secretEnv`, and write $(ITS_NAME) here.",
            )
    if spec.command:
        if not any(REPOSITORY_VARIABLE in word for word in (*spec.command, *spec.args)):
            report.at("command").warn(
                "command-without-models",
                f"A command gets no generated flag. Pass it $({REPOSITORY_VARIABLE}), unless it reads that variable.",
            )
        return
    report = report.at("args")
    if spec.args and not spec.args[0].startswith("--"):
        report.error(
            "not-a-flag", "`args` are added to the server's flags, so start with --. For a program, use `command`."
        )
    for word in spec.args:
        if re.match(r"--[\w-]+ ", word):
            report.error("not-a-flag", f"{word.split()[0]} and its value are one word here. Join them with =.")
    flags = _flags(spec.args)
    for flag, value in flags.items():
        if _WIRING_FLAG.fullmatch(flag):
            report.error("reserved-flag", f"Remove {flag}: the probes, the Services and the role rely on its setting.")
        setting = "false" if is_off(value) else value.lower()
        if risk := _RISKY_FLAGS.get((flag, setting)):
            report.warn("risky-flag", f"{risk} Remove {flag}={setting}, and update models with `pulumi up`.")
