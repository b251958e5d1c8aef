"""The manual's programs run, its links and paths resolve, and its API reference is current and complete.

Blocks marked `python` are programs, and those of one page share their variables. Blocks marked `py` are fragments.
"""

import re
from pathlib import Path

import pytest

from scripts import generate_api_reference

ROOT = Path(__file__).parents[2]
PAGES = {path.stem: path for path in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]}
EXPECTED_OUTPUTS = {"README": "(1, 8, 8)", "custom-operators": "[ 0.  3.  6.  9. 12.]", "functional": "(8, 32, 32)"}
CODE_BLOCK = re.compile(r"```(\w*)\n(.*?)```", re.DOTALL)


def read_prose(path):
    return CODE_BLOCK.sub("", path.read_text("utf-8"))


def get_anchors(path):
    """Return the anchors that GitHub gives the headings of a Markdown file."""
    headings = re.findall(r"^#+ (.+)", read_prose(path), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def is_link_valid(page_path, target):
    relative_path, _, anchor = target.partition("#")
    path = page_path.parent / relative_path if relative_path else page_path
    return path.exists() and (not anchor or anchor in get_anchors(path))


def get_api_entries():
    return [entry for entries in generate_api_reference.collect_sections().values() for entry in entries]


def find_documented_names(docstring):
    """Return the names that start an item of a docstring section or occur in a code span."""
    item_names = re.findall(r"^    \*{0,2}(\w+):", docstring, re.MULTILINE)
    return {*item_names, *re.findall(r"\w+", " ".join(re.findall(r"`([^`]+)`", docstring)))}


@pytest.mark.parametrize("page", [page for page, path in PAGES.items() if "```python" in path.read_text("utf-8")])
def test_programs_run(page, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("GLBACKEND_CHECKED", "0")  # the default outside the test suite
    monkeypatch.chdir(tmp_path)
    namespace = {}
    for language, code in CODE_BLOCK.findall(PAGES[page].read_text("utf-8")):
        if language == "glsl":
            Path("scale.comp").write_text(code)
        elif language == "python":
            exec(code, namespace)
    assert EXPECTED_OUTPUTS.get(page, "") in capsys.readouterr().out


@pytest.mark.parametrize("path", PAGES.values(), ids=PAGES)
def test_links_resolve(path):
    targets = set(re.findall(r"\]\((?!https?:)([^)\s]+)\)", read_prose(path)))
    assert {target for target in targets if not is_link_valid(path, target)} == set()


@pytest.mark.parametrize("path", PAGES.values(), ids=PAGES)
def test_repository_paths_exist(path):
    pattern = r"(?<![\w/.])(?:benchmarks|examples|glbackend|glsl|scripts|tests)/[\w/]+\.\w+"
    assert [name for name in re.findall(pattern, path.read_text("utf-8")) if not (ROOT / name).exists()] == []


def test_api_reference_is_current():
    is_current = generate_api_reference.PAGE_PATH.read_text("utf-8") == generate_api_reference.generate_page()
    assert is_current, "docs/api.md is out of date; run scripts/generate_api_reference.py"


def test_api_entries_have_docstrings():
    assert [entry.name for entry in get_api_entries() if not entry.docstring] == []


def test_api_docstrings_name_every_parameter():
    undocumented_parameters = [
        f"{entry.name}({name})"
        for entry in get_api_entries()
        if entry.signature is not None
        for name in entry.signature.parameters
        if name not in find_documented_names(entry.docstring)
    ]
    assert undocumented_parameters == []
