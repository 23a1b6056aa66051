import pytest
from pydantic import ValidationError

from eks_gpu.spec.quantities import cpu_millis, memory_mib
from tests.support.triton import service_spec


@pytest.mark.parametrize(
    ("key", "written", "attribute", "read"),
    [
        ("tritonVersion", 26.1, "triton_version", "26.10"),
        ("tritonVersion", 26.01, "triton_version", "26.01"),
        ("models", "s3://acme-models/a/b//", "models", "s3://acme-models/a/b"),
        ("models", "s3://acme-models/", "models", "s3://acme-models"),
        ("backend", "vLLM", "backend", "vllm"),
        ("backend", "TRT-LLM", "backend", "trtllm"),
        ("cpu", 0.5, "cpu", "0.5"),
        ("env", {"THREADS": 4, "DEBUG": True}, "env", {"THREADS": "4", "DEBUG": "true"}),
        ("secretEnv", {"HF_TOKEN": "eks-gpu:hfToken"}, "secret_keys", {"secretEnv.HF_TOKEN": "hfToken"}),
    ],
)
def test_values_are_read_as_people_write_them(key, written, attribute, read):
    assert getattr(service_spec(**{key: written}), attribute) == read


@pytest.mark.parametrize(
    ("keys", "says"),
    [
        ({"replicas": {"min": 0, "max": 2}}, "nothing would wake"),
        ({"replicas": {"min": 3, "max": 2}}, "above max"),
        ({"models": "s3://acme-models/*"}, "wildcards"),
        ({"models": "s3://acme-models/${aws:username}"}, "S3 prefix"),
        ({"models": "S3://Acme/x"}, "lower-case"),
        ({"models": "gs://acme/x"}, "folder in the project"),
        ({"memory": 8}, "with a unit"),
        ({"memory": "512m"}, "with a unit"),
        ({"cpu": "0"}, "cores"),
        ({"env": {"VERSION": 1.10}}, "Quote it"),
        ({"env": {"A-B": "x"}}, "variable name"),
        ({"tritonVersion": "2.51.0"}, "26.10"),
        ({"image": "my image"}, "image reference"),
    ],
)
def test_a_bad_value_is_refused_with_the_fix(keys, says):
    with pytest.raises(ValidationError, match=says):
        service_spec(**keys)


def test_a_token_pasted_in_place_of_its_key_is_not_repeated():
    token = "hf_" + "x" * 34
    with pytest.raises(ValidationError) as refusal:
        service_spec(secretEnv={"HF_TOKEN": token})
    (error,) = refusal.value.errors()
    assert "not the secret itself" in error["msg"]
    assert token not in error["msg"]


def test_quantities_mean_what_they_mean_to_kubernetes():
    assert [cpu_millis(text) for text in ("2", "0.29", "1500m")] == [2000, 290, 1500]
    assert [memory_mib(text) for text in ("8Gi", "1.5Gi", "1G", "512Mi")] == [8192, 1536, 953, 512]
