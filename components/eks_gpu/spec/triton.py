"""The `triton` key: a model repository, served from one pool."""

import re
from typing import Annotated, Self

from pydantic import AfterValidator, BeforeValidator, Discriminator, Field, Tag, model_validator

from eks_gpu.core.spelling import letters
from eks_gpu.spec.base import Choice, Spec, TakesNumbers
from eks_gpu.spec.field_types import KeyArn, Name, Namespace, Region, shaped
from eks_gpu.spec.https import HttpsSpec
from eks_gpu.spec.mounts import MountPath
from eks_gpu.spec.quantities import Cpu, Memory

_S3_URL = re.compile(r"s3://([a-z0-9][a-z0-9.-]{1,61}[a-z0-9])((?:/[\w!.'()=+@,-]+)*)/*")
_IN_A_MODEL = re.compile(r"(/[^/]+)?(/config\.pbtxt|/\d+/model\.(onnx|plan|pt|py|json))$")
_IN_THE_DEFAULT_IMAGE = ("tensorrt", "trt", "onnx", "onnxruntime", "pytorch", "torch", "openvino", "python", "ensemble")

# Tokens that announce themselves: Hugging Face, AWS, NGC, GitHub, OpenAI, a PEM key, a password in a URL.
CREDENTIAL = re.compile(
    r"\bhf_[A-Za-z0-9]{30,}|\b(AKIA|ASIA)[A-Z0-9]{16}\b|\bnvapi-[\w-]{30,}|\bgh[pousr]_[A-Za-z0-9]{30,}"
    r"|\bsk-[\w-]{30,}|PRIVATE KEY-----|://[^/\s:@]*:(?!\$\()[^/\s@]+@"
)


def _unambiguous_text(value: object) -> object:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float) and not value.is_integer():
        raise ValueError(f'YAML reads this as the number {value}, which may have lost digits. Quote it: "{value}".')
    if isinstance(value, str) and "\0" in value:
        raise ValueError("A process cannot be given text with a NUL character. Remove it.")
    return str(int(value)) if isinstance(value, int | float) else value


def _triton_version(value: object) -> object:
    # YAML reads an unquoted 26.10 as 26.1, and January is written 26.01, so the zero can be put back.
    return f"{value:.2f}" if isinstance(value, float) and round(value, 2) == value else value


def _image_not_engine(value: object) -> object:
    if isinstance(value, str) and letters(value) in _IN_THE_DEFAULT_IMAGE:
        raise ValueError(
            "This key picks an image, and the default one includes TensorRT, ONNX Runtime, PyTorch, OpenVINO and"
            " Python. Write `backend: default`. To build TensorRT engines, see the key `optimize`."
        )
    if isinstance(value, str) and letters(value) == "tensorrtllm":
        raise ValueError("The image of TensorRT-LLM has a shorter name. Write `backend: trtllm`.")
    return value


def _word_not_https(value: object) -> object:
    if isinstance(value, str) and letters(value) in ("https", "public", "internet", "alb", "ingress"):
        raise ValueError("HTTPS needs a name. Write `expose: {hostname: chat.example.com, hostedZoneId: <its zone>}`.")
    return value


def _models(value: str) -> str:
    value = value.strip()
    if match := _S3_URL.fullmatch(value):
        if file := _IN_A_MODEL.search(match[2]):
            repository = f"s3://{match[1]}{match[2][: file.start()]}"
            raise ValueError(f"This is one file of a model, and Triton wants the whole repository. Write {repository}.")
        return f"s3://{match[1]}{match[2]}"
    if value.lower().startswith("s3:"):
        raise ValueError(
            f"{value!r} is not an S3 prefix. Write s3://bucket/prefix, with a lower-case bucket name"
            " and no spaces or wildcards."
        )
    if not value or "://" in value or not value.isprintable():
        raise ValueError("Write a folder in the project, such as models/example, or s3://bucket/prefix.")
    return value


def _config_key(value: str) -> str:
    key = value.removeprefix("eks-gpu:")
    # The value stays out of the message: it may be the secret itself.
    if CREDENTIAL.search(key) or not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]{0,63}", key):
        raise ValueError(
            "This takes the name of a config key, not the secret itself. Write a name such as hfToken,"
            " then run `pulumi config set --secret hfToken`."
        )
    return key


Text = Annotated[str, BeforeValidator(_unambiguous_text)]
VariableName = Annotated[
    str, shaped(r"[A-Za-z_][A-Za-z0-9_]*", "a variable name: letters, digits and underscores, starting with no digit")
]
ModelName = Annotated[Text, shaped(r"[^/\x00-\x1f]+", "the name of a model's folder")]
TritonVersion = Annotated[
    str,
    TakesNumbers,
    BeforeValidator(_triton_version),
    shaped(r"\d\d\.(0[1-9]|1[0-2])", 'a container release such as "26.10"'),
]
Image = Annotated[
    str,
    shaped(
        r"([A-Za-z0-9.-]+(:\d+)?/)?[a-z0-9][a-z0-9._/-]*(:\w[\w.-]{0,127})?(@sha256:[0-9a-f]{64})?",
        "an image reference such as registry.example.com/team/triton:26.10-py3",
    ),
]


class Backend(Choice):
    DEFAULT = "default"
    VLLM = "vllm"
    TRTLLM = "trtllm"


class Api(Choice):
    KSERVE = "kserve"
    OPENAI = "openai"


class Optimization(Choice):
    TENSORRT = "tensorrt"


class Exposure(Choice):
    CLUSTER = "cluster"
    VPC = "vpc"


# Told apart before they are read, so that a mistake in one form gets no error about the other.
Expose = Annotated[
    Annotated[Exposure, BeforeValidator(_word_not_https), Tag("[word]")] | Annotated[HttpsSpec, Tag("[map]")],
    Discriminator(lambda value: "[map]" if isinstance(value, dict | HttpsSpec) else "[word]"),
]


class ReplicaRange(Spec):
    """How many pods serve. One number fixes the count; a range scales on requests in flight."""

    min: int = Field(default=1, ge=0, description="Pods that always run.")
    max: int = Field(ge=0, description="Most pods that the autoscaler may start.")

    @model_validator(mode="before")
    @classmethod
    def _one_number(cls, value: object) -> object:
        if isinstance(value, int | float | str) and not isinstance(value, bool):
            return {"min": value, "max": value}
        return value

    @model_validator(mode="after")
    def _can_be_followed(self) -> Self:
        if self.min > self.max:
            raise ValueError(f"min ({self.min}) is above max ({self.max}). Lower min or raise max.")
        if self.min == 0 < self.max:
            raise ValueError(
                "With min: 0 nothing would wake the service, since its load is measured by its own pods."
                " Write min: 1, or `replicas: 0` to park it."
            )
        return self

    @property
    def scales(self) -> bool:
        return self.min < self.max


class AutoscalingSpec(Spec):
    """How a service with a range of replicas follows its load."""

    target_in_flight: float | None = Field(
        default=None,
        gt=0,
        allow_inf_nan=False,
        description="Requests in flight that one pod should hold. Default: from a local repository's batch sizes.",
    )
    models: tuple[ModelName, ...] = Field(
        default=(),
        description="The models whose requests count. Default: all but a local repository's ensembles.",
    )
    scale_down_minutes: int = Field(default=5, ge=0, le=60, description="How long load stays low before a pod goes.")


class TritonSpec(Spec):
    """A Triton Inference Server service."""

    pool: Name = Field(description="The GPU pool to run on.")
    models: Annotated[str, AfterValidator(_models)] = Field(
        description="The model repository: s3://bucket/prefix, or a folder in the project, which the stack uploads."
    )
    models_region: Region | None = Field(default=None, description="Region of the s3:// bucket. Default: the stack's.")
    models_kms_key: KeyArn | None = Field(default=None, description="The KMS key that encrypts the s3:// objects.")
    profile: str | None = Field(default=None, description="The MIG profile, on a pool that has several.")
    gpus: int = Field(default=1, ge=1, description="Whole GPUs for each pod. A shared pool gives one slot.")
    nodes: int = Field(
        default=1, ge=1, le=64, description="Experimental: whole nodes that each replica of a vLLM model spans."
    )
    replicas: ReplicaRange = Field(
        default_factory=lambda: ReplicaRange(min=1, max=1), description="How many pods serve. Default: 1."
    )
    autoscaling: AutoscalingSpec | None = Field(default=None, description="Tunes a range of `replicas`.")
    backend: Annotated[Backend, BeforeValidator(_image_not_engine)] = Field(
        default=Backend.DEFAULT, description="Picks the image."
    )
    api: Api = Field(default=Api.KSERVE, description="`openai` adds the OpenAI-compatible API to an LLM backend.")
    optimize: Optimization | None = Field(
        default=None, description="`tensorrt` builds engines from ONNX models on the pod's own GPU, and caches them."
    )
    triton_version: TritonVersion | None = Field(default=None, description="NVIDIA's container release, as YY.MM.")
    image: Image | None = Field(default=None, description="Your own image, in place of NVIDIA's.")
    command: tuple[Text, ...] = Field(
        default=(), description="A program to run in place of the server. It is given `args` and no generated flag."
    )
    args: tuple[Text, ...] = Field(default=(), description="Further flags. They replace generated ones of that name.")
    env: dict[VariableName, Text] = Field(default_factory=dict, description="Environment variables that are no secret.")
    secret_env: dict[VariableName, Annotated[str, AfterValidator(_config_key)]] = Field(
        default_factory=dict, description="Environment variables, each with the top-level config key of its secret."
    )
    volumes: dict[MountPath, Name] = Field(default_factory=dict, description="Mount paths, each with its `storage`.")
    namespace: Namespace = Field(default="inference", description="The Kubernetes namespace.")
    expose: Expose = Field(
        default=Exposure.CLUSTER, description="`vpc` adds an internal network load balancer, and a map adds HTTPS."
    )
    api_key: Annotated[str, AfterValidator(_config_key)] | None = Field(
        default=None, description="The top-level config key of the secret that callers must send as a bearer token."
    )
    allow_from: tuple[Namespace, ...] | None = Field(
        default=None, description="The namespaces whose pods may connect. It turns `cluster.networkPolicy` on."
    )
    cpu: Cpu | None = Field(default=None, description="CPU for each pod. Default: 90% of its slots' share of the node.")
    memory: Memory | None = Field(default=None, description="Memory for each pod. Default: 90% of its slots' share.")
    shared_memory: Memory | None = Field(
        default=None, description="Size of /dev/shm, which counts towards `memory`. Default: half of `memory`."
    )
    disk_gib: int | None = Field(
        default=None, ge=1, description="Disk that each pod reserves for models and caches. Default: from the models."
    )
    gpu_memory_gib: float | None = Field(
        default=None, gt=0, allow_inf_nan=False, description="GPU memory that one pod needs; checked against its slots."
    )
    startup_minutes: int | None = Field(
        default=None,
        ge=1,
        le=720,
        description="Time for a node, the image and the models. Default: 30; 45 for an LLM or `optimize`;"
        " 60 with `nodes`.",
    )

    @property
    def uploads_models(self) -> bool:
        return not self.models.startswith("s3://")

    @property
    def needs_store(self) -> bool:
        """Whether it keeps anything in the stack's bucket."""
        return self.uploads_models or self.optimize is not None

    @property
    def https(self) -> HttpsSpec | None:
        return self.expose if isinstance(self.expose, HttpsSpec) else None

    @property
    def has_load_balancer(self) -> bool:
        return self.expose is not Exposure.CLUSTER

    @property
    def is_llm(self) -> bool:
        return self.backend is not Backend.DEFAULT

    @property
    def most_pods(self) -> int:
        return self.replicas.max * self.nodes

    @property
    def spans_nodes(self) -> bool:
        return self.nodes > 1

    @property
    def policy_key(self) -> str | None:
        """The key for which its pods need a NetworkPolicy."""
        return "allowFrom" if self.allow_from is not None else "nodes" if self.spans_nodes else None

    @property
    def startup_seconds(self) -> int:
        usual = 60 if self.spans_nodes else 45 if self.is_llm or self.optimize else 30
        return 60 * (self.startup_minutes or usual)

    @property
    def secret_keys(self) -> dict[str, str]:
        """The top-level config keys that hold this service's secrets, by the path that names each."""
        keys = {f"secretEnv.{variable}": key for variable, key in self.secret_env.items()}
        return keys | ({"apiKey": self.api_key} if self.api_key else {})
