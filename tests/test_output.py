import io
import os
import re
import subprocess
import sys
from html.parser import HTMLParser

import pandas as pd
import pytest

import twophase as tp

ODD = ["<b>a</b>", "=b_1 & 5%", r"$c^{\x$ [1]"]


@pytest.fixture
def odd(cohort):
    frame = cohort.assign(g=cohort["g"].map(dict(zip("abc", ODD, strict=True))))
    frame["id"] = "person-" + frame["id"].astype(str)
    return tp.TwoPhaseDesign(frame.set_index("id", drop=False), "~ y + g", subset="sampled")


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.text, self.links = set(), "", []
        self.feed(source)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.links += [value for name, value in attrs if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_labels_stay_text(odd):
    page = Page(odd.to_html())
    assert "b" not in page.tags
    assert all(label in page.text for label in ODD)
    latex = odd.to_latex()
    assert r"=b\_1 \& 5\%" in latex
    assert not re.search(r"(?<!\\)[%$_^<]", latex)
    table = pd.read_csv(io.StringIO(odd.to_csv()))
    assert set(table["g"]) == {ODD[0], f"'{ODD[1]}", ODD[2]}
    assert table["weight"].tolist() == pytest.approx(odd.table["weight"].tolist(), rel=1e-14)


def test_every_format_has_the_same_numbers(wilms):
    summary = tp.fit("relapse ~ C(stage)*histology", wilms).summary()
    for text in (summary.as_text(), summary.as_html(), summary.as_latex()):
        for part in (
            "1.45836",
            "0.32347",
            "relapse = 1",
            "two-phase",
            "Rows lost",
            "Subsampling",
            "Assumes",
        ):
            assert part in text


def test_report(odd, tmp_path):
    fits = {
        "<script>x</script>": tp.fit("y ~ g + x", odd, bias="firth", method="prior"),
        "_forest $1": tp.fit("y ~ g + x", odd, learner="forest", n_estimators=10, seed=4321),
        "plain": tp.fit("y ~ g + x", odd, method="none"),
    }
    objects = (tp.compare(fits, folds=3, seed=8765, adjust="holm"), tp.roc_curve("y", "x", odd))
    source = tp.report(*objects, path=tmp_path / "r.html", title="A & B").read_text(
        encoding="utf-8"
    )
    page = Page(source)
    assert not page.tags & {"script", "b", "link"}
    assert all(link.startswith(("#", "data:image/png")) for link in page.links)
    expected = [
        "A & B",
        "Table 1",
        "4321",
        "8765",
        "Firth",
        "Holm",
        "3-fold",
        "plain: Not corrected",
    ]
    assert all(part in page.text for part in [*ODD, *fits, *expected, tp.__version__])
    assert "person-" not in source
    assert sum(f"{value:.4f}" in page.text for value in odd.data["x"]) < 10
    for rows in (odd.data, fits["plain"].get_prediction()):
        with pytest.raises(TypeError, match="each participant"):
            tp.report(rows, path=tmp_path / "r.html")


def test_table_one_is_weighted(small):
    design = tp.TwoPhaseDesign(small, "y", subset="sampled")
    table = tp.table_one(design, "~ x", by="y").to_frame()
    assert table.loc["x: 1"].tolist() == [
        f"30 ({270 / 1040:.1%})",
        "10 (25.0%)",
        "20 (50.0%)",
        "0.53",
    ]


def test_a_failed_write_leaves_the_file(design, tmp_path, monkeypatch):
    def full_disk(descriptor):
        raise OSError("No space left on device")

    path = tmp_path / "r.html"
    path.write_text("earlier")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        tp.report(design, path=path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]


def test_the_main_job(tmp_path):
    output = subprocess.check_output([sys.executable, "-m", "twophase"], cwd=tmp_path, text=True)
    assert all(part in output for part in ("1.45836 (0.32347)", "1.37997", "1.31036", "4,088"))
    assert "1.45836" in (tmp_path / "wilms-report.html").read_text(encoding="utf-8")
