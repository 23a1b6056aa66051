"""KServe's storage initializer does not run here, so Triton reads from S3 what that would have copied."""

from eks_gpu_sandbox.kube.api import Object, dig


def from_the_source(pod: Object, arguments: list[str]) -> list[str]:
    flags = {
        f"--model-repository={folder}": f"--model-repository={source}"
        for container in dig(pod, "spec.initContainers", [])
        if container["name"] == "storage-initializer"
        for words in [container.get("args", [])]
        for source, folder in zip(words[::2], words[1::2], strict=False)
    }
    return [flags.get(word, word) for word in arguments]
