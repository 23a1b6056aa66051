"""The images that a chart pulls: where its values name each, and how a mirror renames them."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from eks_gpu.core.registries import Mirror
from eks_gpu.plan.merging import merge_values
from eks_gpu.spec.secret_references import SECRET_REFERENCE

Values = Mapping[str, Any]
Condition = Callable[[Values], bool]


class Keys(NamedTuple):
    """How a chart spreads one image over its values."""

    location: str  # starts with the host
    name: str | None
    tag: str  # empty where the location holds the whole name


REGISTRY_AND_REPOSITORY = Keys("registry", "repository", "tag")
REPOSITORY_ALONE = Keys("repository", None, "tag")
NVIDIA = Keys("repository", "image", "version")


@dataclass(frozen=True)
class ChartImage:
    """`location`, `name` and `tag` are the chart's own defaults. `make conformance` holds them against the chart."""

    at: str  # the dotted path of the map that holds the keys
    keys: Keys
    location: str
    name: str
    tag: str
    is_pulled: Condition = lambda values: True
    overruled_by: str | None = None  # the dotted path of a location for all of the chart's images
    tag_suffix: Callable[[Values], str] = lambda values: ""
    pins_tag: bool = False  # the chart would choose a tag as it installs, which nobody could have copied before


class _Named(NamedTuple):
    place: str  # the dotted path of the location
    location: str
    rest: str

    @property
    def image(self) -> str:
        return self.location + self.rest


def value_at(values: object, path: str) -> Any:
    for key in path.split("."):
        values = values.get(key) if isinstance(values, Mapping) else None
    return values


def when(*switches: str) -> Condition:
    """For a part that is off in the chart."""
    return lambda values: all(value_at(values, switch) for switch in switches)


def unless_off(*switches: str) -> Condition:
    return lambda values: all(value_at(values, switch) is not False for switch in switches)


def pulled(images: Iterable[ChartImage], values: Values) -> Iterator[str]:
    """By their names before any mirror. `values` are ours with the user's on top."""
    for image in images:
        if image.is_pulled(values) and (named := _named(image, values)):
            yield named.image
    yield from _whole_images(values)


def renamed(images: Iterable[ChartImage], values: Values, mirror: Mirror) -> dict[str, Any]:
    """Parts that are off are renamed too, so that nothing is ever pulled from outside."""
    result: dict[str, Any] = _with_whole_images(values, mirror.image)
    for image in images:
        if named := _named(image, values):
            location = mirror.image(named.image).removesuffix(named.rest)
            if location != named.location:
                result = merge_values(result, _nested(named.place, location))
        if image.pins_tag and not value_at(values, place := f"{image.at}.{image.keys.tag}"):
            result = merge_values(result, _nested(place, image.tag))
    return result


def _named(image: ChartImage, values: Values) -> _Named | None:
    """None if a secret, or an output of another resource, is part of the name."""
    keys, place = image.keys, f"{image.at}.{image.keys.location}"
    if image.overruled_by and value_at(values, image.overruled_by):
        place = image.overruled_by
    parts = [
        value_at(values, place) or image.location,
        (keys.name and value_at(values, f"{image.at}.{keys.name}")) or image.name,
        value_at(values, f"{image.at}.{keys.tag}") or image.tag,
        value_at(values, f"{image.at}.sha") or value_at(values, f"{image.at}.digest") or "",
    ]
    if not all(isinstance(part, str | int | float) and not SECRET_REFERENCE.search(str(part)) for part in parts):
        return None
    location, name, tag, digest = map(str, parts)
    if not keys.tag:
        return _Named(place, location, "")
    version = f"@{tag}" if tag.startswith("sha256:") else f":{tag}{image.tag_suffix(values)}"
    if digest:
        version += f"@sha256:{digest.removeprefix('sha256:')}"
    return _Named(place, location, f"/{name}{version}" if name else version)


def _nested(path: str, value: object) -> dict[str, Any]:
    key, _, rest = path.partition(".")
    return {key: _nested(rest, value) if rest else value}


def _whole_images(values: Values) -> list[str]:
    found: list[str] = []

    def note(image: str) -> str:
        found.append(image)
        return image

    _with_whole_images(values, note)
    return found


def _with_whole_images(value: Any, change: Callable[[str], str]) -> Any:
    """Those that the user writes in one piece, as in a further container."""
    if isinstance(value, list | tuple):
        return [_with_whole_images(item, change) for item in value]
    if not isinstance(value, Mapping):
        return value
    changed = {key: _with_whole_images(item, change) for key, item in value.items()}
    if isinstance(image := value.get("image"), str) and "repository" not in value:
        is_whole = ":" in image or "name" in value
        if image and is_whole and "{{" not in image and not SECRET_REFERENCE.search(image):
            changed["image"] = change(image)
    return changed
