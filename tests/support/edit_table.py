"""The table of edits in the manual. `python -m tests.support.edit_table` writes it."""

import re
from pathlib import Path

from tests.support.edits import EDITS, TAGGED
from tests.support.group_edits import GROUP_EDITS
from tests.support.https_edits import HTTPS_EDITS
from tests.support.karpenter_edits import KARPENTER_EDITS
from tests.support.training_edits import TRAINING_EDITS

PAGE = Path(__file__).parents[2] / "docs/changes.md"
_TABLE = re.compile(r"^\| Edit \| Nodes .*?\n(?=\n)", re.MULTILINE | re.DOTALL)


def _nodes(edit):
    if edit.succeeds:
        return "**New group**, after the old one has gone" if edit.old_goes_first else "**New group**"
    if edit.rolls:
        return "**Rolled**" if len(edit.rolls) == 1 else "**Rolled**, except in that pool"
    return "Go" if any(name.startswith("NodeGroup") for name in edit.delete) else "Stay"


def _kinds(names):
    if names is TAGGED:
        return "all that has tags"
    kinds = (name.removeprefix("Release ") if name.startswith("Release ") else name.split()[0] for name in names)
    return ", ".join(dict.fromkeys(kinds))


def _row(edit):
    effects = {"Creates": edit.create, "Updates": edit.update, "Replaces": edit.replace, "Deletes": edit.delete}
    said = ". ".join(f"{verb} {_kinds(names)}" for verb, names in effects.items() if names)
    return f"| {edit.says} | {_nodes(edit)} | {said or 'None'} |\n"


def current_page():
    table = "| Edit | Nodes | Resources |\n|---|---|---|\n" + "".join(
        map(_row, (EDITS | HTTPS_EDITS | KARPENTER_EDITS | GROUP_EDITS | TRAINING_EDITS).values())
    )
    page, found = _TABLE.subn(lambda _: table, PAGE.read_text())
    assert found == 1
    return page


if __name__ == "__main__":
    PAGE.write_text(current_page())
