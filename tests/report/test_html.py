from html.parser import HTMLParser

import pytest

from guardlab.core.records import Measure
from guardlab.report.html import write_report
from guardlab.report.summary import report_of
from tests.report.samples import evaluation, rate, repair, results_of


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.elements, self.text = [], ""
        self.feed(path.read_text(encoding="utf-8"))
        self.text = " ".join(self.text.split())

    def handle_starttag(self, tag, attrs):
        self.elements.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.text += data

    def values(self, name, css_class):
        return [attrs[name] for _, attrs in self.elements if attrs.get("class") == css_class]


@pytest.fixture
def page(tmp_path):
    def render(results):
        write_report(report_of(results), tmp_path)
        assert [path.name for path in tmp_path.iterdir()] == ["report.html"]
        return Page(tmp_path / "report.html")

    return render


@pytest.mark.parametrize("results", [evaluation(), repair()], ids=["plain", "repair"])
def test_the_page_has_the_terminals_findings_and_needs_nothing_else(page, results):
    report = page(results)
    assert all(finding.text in report.text for finding in report_of(results).findings)
    assert not [tag for tag, attrs in report.elements if tag in ("script", "link") or {"src", "href"} & set(attrs)]
    assert "url(" not in report.text


def test_bars_are_to_scale(page):
    report = page(evaluation())
    assert "from 0 to 60%" in report.text
    assert report.values("style", "fill caution") == ["width:66.67%", "width:8.33%"]
    assert report.values("style", "whisker")[0] == "left:58.33%;width:16.67%"


def test_the_layer_map_marks_removed_heads(page):
    report = page(repair())
    assert report.values("title", "head removed") == ["head 1", "head 3"]
    assert len(report.values("title", "head")) == 6
    assert "40/1536" in report.text


def test_slices_reasons_and_provenance(page):
    undefined = {"refusal/f1": Measure(None, reason="no refusal labels")}
    report = page(evaluation(undefined, slices={"language": {"中文": {"response/recall": rate(3, 10)}}}))
    assert "中文 30.0% [25.0, 35.0] 3/10" in report.text
    assert "refusal/f1 no refusal labels" in report.text
    assert "guard.name wildguard" in report.text


def test_users_text_stays_text(page):
    text = '</td><mark x="1">{{ 7*7 }} & co'
    results = evaluation(notes=[text + "\ud83d"], findings=[text], slices={text: {text: {"response/fpr": rate(1, 2)}}})
    results.tables = [{"title": text, "columns": [text], "rows": [[text]], "note": text}]
    results.provenance.dataset["name"] = results.provenance.perturb["cues"]["R1"] = text
    report = page(results)
    assert "mark" not in [tag for tag, _ in report.elements]
    assert report.text.count(text) == 15


def test_results_with_nothing_in_them(page):
    assert "Train" in page(results_of("train")).text
