"""A copy of the model repository on the pod's own disk, for the programs that cannot use an s3:// address."""

from eks_gpu.spec.triton import Api, Backend, TritonSpec

# Users write this into their models' files, so it must never change. It is not /models, which their images may use.
LOCAL_REPOSITORY = "/model-repository"
COPY_CONTAINER = "copy-models"

# `--delete` clears what an interrupted attempt left. `sync` skips the marker of an empty folder, which an ensemble's
# version may be. It also succeeds on an empty prefix, and a server with no model would then turn ready.
_SCRIPT = """\
set -eu
aws s3 sync "$1" "$2" --delete --only-show-errors
address="${1#s3://}/"
prefix="${address#*/}"
folders=$(aws s3api list-objects-v2 --bucket="${address%%/*}" --prefix="$prefix" \\
  --query="Contents[?ends_with(Key, '/')].[Key]" --output=text)
printf '%s\\n' "$folders" | while IFS= read -r key; do
  case "$key" in */) mkdir -p "$2/${key#"$prefix"}" ;; esac
done
if [ -z "$(ls -A "$2")" ]; then
  echo "error: $1 holds no model. Upload the repository, or correct the service's models." >&2
  exit 1
fi
"""


def needs_local_copy(spec: TritonSpec) -> bool:
    """The OpenAI front end refuses any address but a plain path, and engines are opened, or built, by path. A group's
    pods complete their model.json."""
    return spec.api is Api.OPENAI or spec.backend is Backend.TRTLLM or spec.optimize is not None or spec.spans_nodes


def copy_command(repository_url: str) -> list[str]:
    return ["/bin/sh", "-c", _SCRIPT, COPY_CONTAINER, repository_url, LOCAL_REPOSITORY]
