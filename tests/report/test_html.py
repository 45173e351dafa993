from dataclasses import replace
from html.parser import HTMLParser

import pytest
from evaluation_helpers import MARKUP_NAME, get_one_score_result, get_raw_result

from unsculpt.evaluation.recommendation import recommend_cuts
from unsculpt.evaluation.results import BlindWindow
from unsculpt.report.html import EmbeddedFigure, render_report


class ParsedPage(HTMLParser):
    """The start tags of a page, with their attributes, and its text."""

    def __init__(self, html):
        super().__init__()
        self.tags = []
        self.text = ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def page():
    figure = EmbeddedFigure("scores", '"><script>', "<i>caption", b"PNG")
    results = {"quantile": get_one_score_result()}
    wall_times = {"quantile": {"decorrelator": 12.3}}
    return ParsedPage(
        render_report("<i>title", results, [figure], {"config": MARKUP_NAME}, wall_times=wall_times)
    )


def test_report_is_self_contained(page):
    links = [
        value for _, attributes in page.tags for key, value in attributes.items() if key in ("src", "href")
    ]
    assert links == ["#verdict", "#summary", "#figures", "#provenance", "data:image/png;base64,UE5H"]


def test_report_has_its_sections_in_order(page):
    assert [attributes["id"] for tag, attributes in page.tags if tag == "h2"] == [
        "verdict",
        "summary",
        "figures",
        "provenance",
    ]
    assert "Flat on these jets: 1 of 1 scores." in page.text
    assert page.text.index("Training time") < page.text.index("Flatness") < page.text.index("Working points")


def test_report_escapes_user_text(page):
    assert MARKUP_NAME in page.text
    assert not {"b", "i", "script"} & {tag for tag, _ in page.tags}


def test_report_leads_with_the_verdict_the_cut_and_five_figures():
    results = {"disco": get_raw_result(), "quantile": get_one_score_result()}
    figures = [
        EmbeddedFigure(name, f"{name} {rank}", "", b"PNG", rank, (name,))
        for rank in (None, 7, 6, 5, 4, 3, 1)
        for name in results
    ]
    page = ParsedPage(render_report("title", results, figures, {}))
    sequence = [
        attributes.get("alt") or attributes["id"] for tag, attributes in page.tags if tag in ("h2", "img")
    ]
    leading_titles = [f"quantile {rank}" for rank in (1, 3, 4, 5, 6)]
    assert sequence[:9] == ["verdict", "main-figures", *leading_titles, "summary", "figures"]
    assert sorted(leading_titles + sequence[9:-1]) == sorted(figure.title for figure in figures)
    (recommended,) = recommend_cuts(results)
    cut_text = f"tau_b_21_b_7_7_flat > {recommended.cut.cut}"
    assert page.text.index("Flat on these jets") < page.text.index(cut_text) < page.text.index("quantile 1")


def test_report_recommends_no_cut_on_a_score_that_is_not_flat():
    page = ParsedPage(render_report("title", {"raw": get_raw_result()}, [], {}))
    assert "None: no cut both passes the flatness test" in page.text


def test_verdict_names_the_blind_window():
    result = replace(get_one_score_result(), blind_window=BlindWindow("mass", 70, 100))
    text = ParsedPage(render_report("title", {"quantile": result}, [], {})).text
    assert text.index("Blinded: the data with 70 <= mass <= 100") < text.index("Recommended cut")
