"""The table of edits in the manual. `python -m tests.support.edit_table` writes it."""

import re
from pathlib import Path

from tests.support.edits import EDITS
from tests.support.group_edits import GROUP_EDITS
from tests.support.https_edits import HTTPS_EDITS
from tests.support.karpenter_edits import KARPENTER_EDITS
from tests.support.training_edits import TRAINING_EDITS

PAGE = Path(__file__).parents[2] / "docs/guides/change.md"
_TABLE = re.compile(r"^\| Edit \| .*?\n(?=\n)", re.MULTILINE | re.DOTALL)
_EFFECTS = (
    "Are rolled",
    "Get a successor",
    "Go before their successor starts",
    "Go",
    "Stay",
    "Stay, but services roll",
)
_ROLLED, _SUCCEEDED, _OLD_FIRST, _GONE, _KEPT, _NEW_PODS = _EFFECTS


def _effect(edit):
    if edit.succeeds:
        return _OLD_FIRST if edit.old_goes_first else _SUCCEEDED
    if edit.rolls:
        return _ROLLED
    if any(name.startswith("NodeGroup ") for name in edit.delete):
        return _GONE
    restarts = any(name.startswith(("Deployment ", "LeaderWorkerSet ")) for name in (*edit.update, *edit.delete))
    return _NEW_PODS if restarts else _KEPT


def current_page():
    edits = (EDITS | HTTPS_EDITS | KARPENTER_EDITS | GROUP_EDITS | TRAINING_EDITS).values()
    ordered = sorted(edits, key=lambda edit: _EFFECTS.index(_effect(edit)))
    table = "| Edit | The pool's nodes |\n|---|---|\n" + "".join(
        f"| {one.says} | {_effect(one)} |\n" for one in ordered
    )
    page, found = _TABLE.subn(lambda _: table, PAGE.read_text())
    assert found == 1
    return page


if __name__ == "__main__":
    PAGE.write_text(current_page())
