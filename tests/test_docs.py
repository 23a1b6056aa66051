"""Every stack file, Python snippet, link and command in the manual."""

import json
import re

import pytest
import yaml

from eks_gpu.cli import main
from eks_gpu.offline.stand_ins import StandIns
from eks_gpu.program.outputs import PlatformOutputs, PoolOutputs, SlotOutputs, TritonOutputs
from eks_gpu.stackfile.project import Stack, find_project
from eks_gpu.stackfile.review import review_stack
from tests.support import edit_table
from tests.support.mocks import ROOT, declare
from tests.support.stacks import shipped

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
COMMAND = re.compile(r"(?:^|[`/ ])eks-gpu ((?:sandbox )?[a-z]+)((?: [^`\n|#]*)?)", re.MULTILINE)


def blocks(language):
    for page in PAGES:
        text = page.read_text()
        for found in re.finditer(rf"^( *)```{language}\n(.*?)^\1```", text, re.MULTILINE | re.DOTALL):
            line = text.count("\n", 0, found.start()) + 1
            yield pytest.param(re.sub(rf"(?m)^{found[1]}", "", found[2]), id=f"{page.name}:{line}")


@pytest.mark.parametrize("block", list(blocks("yaml")))
def test_a_stack_file_passes_check(block, tmp_path):
    document = yaml.safe_load(block)
    assert isinstance(document, dict)
    if "config" not in document:
        assert not any(key.startswith("eks-gpu:") for key in document), "Write the whole file, so that it is checked"
        return
    file = tmp_path / "Pulumi.docs.yaml"
    file.write_text(block.replace("models/search", "models/example"))  # the README has add-model write it
    assert review_stack(Stack("docs", file, find_project(ROOT))).errors == []


@pytest.mark.parametrize("block", list(blocks("python")))
def test_a_python_snippet_runs(block, monkeypatch):
    own, prod = StandIns.new_resource, {"outputs": shipped("prod").outputs, "secretOutputNames": []}

    def new_resource(self, args):
        return (args.name, prod) if args.typ == "pulumi:pulumi:StackReference" else own(self, args)

    monkeypatch.setattr(StandIns, "new_resource", new_resource)
    declared = declare(lambda: exec(block, {}))
    assert [resource for resource in declared.resources if resource.type.startswith(("aws:", "kubernetes:"))]


@pytest.mark.parametrize("block", list(blocks("json")))
def test_json_parses(block):
    assert json.loads(block)


def anchors(page):
    headings = re.findall(r"^#+ (.+)$", re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!https?:)([^)\s]+)\)", page.read_text()):
        path, _, anchor = target.partition("#")
        linked = page.parent / path if path else page
        assert linked.exists(), target
        assert not anchor or anchor in anchors(linked), target


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"({page.relative_to(ROOT)}" not in readme] == []


def test_every_flag_that_the_manual_gives_a_command_exists(capsys):
    used = {}
    for page in PAGES:
        for command, rest in COMMAND.findall(page.read_text()):
            used.setdefault(command, set()).update(re.findall(r"--[a-z][a-z-]+", rest.partition(" -- ")[0]))
    flagged = {command: flags for command, flags in used.items() if flags}
    assert len(flagged) >= 5
    for command, flags in flagged.items():
        assert main([*command.split(), "--help"]) == 0
        assert flags <= set(re.findall(r"--[a-z][a-z-]+", capsys.readouterr().out)), command


def test_every_output_is_documented():
    page = (ROOT / "docs/reference/library.md").read_text()
    keys = [key for kind in (PlatformOutputs, PoolOutputs, SlotOutputs, TritonOutputs) for key in kind.__annotations__]
    assert [key for key in keys if f"`{key}`" not in page] == []
    assert shipped("prod").outputs.keys() == PlatformOutputs.__annotations__.keys()


def test_the_table_of_edits_is_the_one_that_the_sandbox_tests():
    assert edit_table.PAGE.read_text() == edit_table.current_page(), "Run `python -m tests.support.edit_table`."


def test_the_manual_stays_short():
    assert sum(len(page.read_text().split()) for page in PAGES) <= 26_000


def test_the_code_cites_only_pages_that_exist():
    sources = [file for folder in ("components", "policies", "sandbox") for file in (ROOT / folder).rglob("*.py")]
    cited = {page for file in sources for page in re.findall(r"docs/[\w/-]+\.md", file.read_text())}
    assert "docs/runbook.md" in cited
    assert [page for page in cited if not (ROOT / page).exists()] == []
