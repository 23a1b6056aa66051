"""Packs the GPU process exporter and its two libraries into one file that a bare Python runs."""

import io
import sys
import zipfile
from collections.abc import Iterator
from functools import cache
from importlib import metadata
from pathlib import Path

_EXPORTER = Path(__file__).with_name("process_exporter")
# Compiling pynvml is the peak of memory use, and is lower while nothing else is loaded.
_MAIN = b"import pynvml\nfrom process_exporter.server import main\n\nmain()\n"
# What to take of each distribution. pynvml.py has its licence at its top.
_LIBRARIES = {"nvidia-ml-py": "pynvml.py", "prometheus-client": "prometheus_client"}
_UNIX = 3


@cache
def build_zipapp() -> bytes:
    """The same sources give the same bytes, so an unchanged exporter is not rolled out again.

    Another version of either library, or of zlib, gives other bytes and so rolls the DaemonSet.
    """
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as packed:
        for name, content in sorted(_files()):
            entry = zipfile.ZipInfo(name, date_time=(1980, 1, 1, 0, 0, 0))
            entry.create_system, entry.external_attr = _UNIX, 0o644 << 16
            packed.writestr(entry, content.replace(b"\r\n", b"\n"), zipfile.ZIP_DEFLATED, compresslevel=9)
    return archive.getvalue()


def _files() -> Iterator[tuple[str, bytes]]:
    yield "__main__.py", _MAIN
    for module in _EXPORTER.glob("*.py"):
        yield f"{_EXPORTER.name}/{module.name}", module.read_bytes()
    for library, top in _LIBRARIES.items():
        sources = [file for file in metadata.files(library) or () if file.parts[0] == top and file.suffix == ".py"]
        if not sources:
            raise RuntimeError(f"{library} lists no source files to pack. Reinstall it with pip.")
        yield from ((file.as_posix(), file.read_binary()) for file in sources)
        for file in metadata.files(library) or ():
            if file.name.startswith(("LICENSE", "NOTICE")):
                yield f"licenses/{library}/{file.name}", file.read_binary()


if __name__ == "__main__":
    if len(sys.argv) != 2 or sys.argv[1].startswith("-"):
        sys.exit("usage: python -m eks_gpu.observability.zipapp FILE")
    try:
        Path(sys.argv[1]).write_bytes(build_zipapp())
    except OSError as error:
        sys.exit(f"Cannot write the zipapp: {error}")
