"""An AWS resource that a search has found."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Found:
    type: str
    id: str
    deletion: list[list[str]]  # arguments of the AWS CLI
    # The values of Pulumi inputs that tell this resource from others of its type. "Name" is the tag.
    marks: Mapping[str, str] = field(default_factory=dict)
    import_id: str | None = None  # where it differs from the ID
    holds_data: bool = False


Listings = dict[str, Callable[[], Iterator[Found]]]  # by what each lists
