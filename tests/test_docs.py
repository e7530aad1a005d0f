import doctest
import re
from pathlib import Path

import pytest

import twophase as tp

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run_and_links_lead_somewhere(page, tmp_path, monkeypatch):
    text, scope = page.read_text(encoding="utf-8"), {"__name__": "example"}
    monkeypatch.chdir(tmp_path)
    for block in re.findall(r"```python\n(.*?)```", text, flags=re.DOTALL):
        exec(block, scope)
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)]*)\)", text):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text(encoding="utf-8"), flags=re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_api_reference_is_complete_and_its_examples_run_as_printed():
    text = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    for name in {*tp.__all__, *tp.study.__all__} - {"datasets", "study", "__version__"}:
        assert re.search(rf"^### `{name}\b", text, flags=re.MULTILINE), name
    for block in re.findall(r"```pycon\n(.*?)```", text, flags=re.DOTALL):
        example = doctest.DocTestParser().get_doctest(block, {}, "api.md", None, 0)
        assert doctest.DocTestRunner().run(example).failed == 0, block
