import re
import runpy
from pathlib import Path

import pytest

import twophase as tp

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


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
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]


def test_the_api_reference_is_current_and_complete():
    builder = runpy.run_path(str(ROOT / "docs" / "build_api.py"))
    text = builder["PATH"].read_text(encoding="utf-8")
    assert text == builder["page"](), "Run: python docs/build_api.py"
    for name in set(tp.__all__) - {"datasets", "study", "__version__"}:
        assert f"### {name}\n" in text
