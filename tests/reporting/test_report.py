"""The allocation report's text, and its rendering in a browser."""

import contextlib

import numpy as np
import pytest
from bs4 import BeautifulSoup

import blacklitterman as bl
from tests.problems import build_random_case, build_random_market, build_random_views
from tests.reporting.helpers import INJECTION_NAMES, write_injection_spec, write_standard_spec


def write_and_parse_report(portfolio, directory, **options):
    path = bl.write_report(portfolio, directory / "report.html", **{"draws": 20} | options)
    text = path.read_text(encoding="utf-8")
    return BeautifulSoup(text[: text.index("</article>")], "html.parser")


@pytest.mark.parametrize(
    ("views", "mandate", "opening"),
    [
        ([], bl.Mandate(), "Hold the benchmark: there are no views."),
        (["A returns 6%"], bl.Mandate(), "Hold the benchmark: no view moves it."),
        (["A returns 10%"], bl.Mandate(max_active=0), "Hold the benchmark."),
        (
            ["A returns 10%"],
            bl.Mandate.unconstrained(),
            "Overweight A (+20.0 points). Borrow 20.0% in cash. That is expected to beat the "
            "benchmark by 1.60% a year before costs, with 4.00% tracking error.",
        ),
        (
            ["A returns 4%"],
            bl.Mandate.unconstrained(),
            "Underweight A (-10.0 points). Keep 10.0% in cash. That is expected to trail the "
            "benchmark by 0.50% a year before costs, with 2.00% tracking error.",
        ),
    ],
)
def test_report_starts_with_the_decision(market, tmp_path, views, mandate, opening):
    report = write_and_parse_report(bl.optimize(bl.blend(market, views), mandate), tmp_path)
    assert report.select_one("section p").text == opening


def test_sections_and_charts_without_content_are_omitted(market, tmp_path):
    report = write_and_parse_report(bl.optimize(bl.blend(market)), tmp_path)
    headings = " ".join(heading.text for heading in report.select("h2, h3"))
    for title in ("The views", "dial", "Tilts by view", "Spread", "historical", "shadow prices"):
        assert title not in headings
    assert not report.select(".missing, .findings h3")


def test_report_includes_notes_and_theil_test(market, tmp_path):
    text = write_and_parse_report(bl.optimize(bl.blend(market, "A beats C by 2%")), tmp_path).text
    assert "is bearish on A, as equilibrium already implies 5.0%" in text
    assert "compatible with the market (Theil's test" in text
    assert (
        "further from"
        in write_and_parse_report(bl.optimize(bl.blend(market, "A returns 60%")), tmp_path).text
    )


def test_every_asset_has_a_reason_and_binding_limits_are_listed(tmp_path):
    portfolio = bl.load(write_standard_spec(tmp_path)).run()
    report = write_and_parse_report(portfolio, tmp_path)
    reasons = {row[0]: row[-1] for row in get_table_rows(report, "Reason")}
    assert reasons == bl.explain(portfolio).reasons.to_dict()
    assert report.find("td", string="Weight cap of 55%").next_sibling.text == "binds on A"


def find_feasible_portfolio(seed):
    """Return the portfolio of the first solvable random case, starting at `seed`."""
    while True:
        with contextlib.suppress(bl.InfeasibleError, bl.InputError):
            return build_random_case(seed, max_asset_count=40).optimize()
        seed += 1


@pytest.mark.parametrize("seed", range(0, 200, 10))
def test_any_mandate_and_objective_has_a_report(tmp_path, seed):
    portfolio = find_feasible_portfolio(seed)
    report = write_and_parse_report(portfolio, tmp_path, draws=3)
    assert not report.select(".missing")
    assert all(section.select("figure, table") for section in report.select("section"))
    assert not {"nan", "nan%", "inf", "inf%", "None"} & set(report.get_text(" ").split())


def test_every_kind_of_view_has_a_report(market, tmp_path):
    views = [
        "A > B > C",
        "B returns at least 4%",
        "A returns 5% to 11%",
        bl.View.alphas({"A": 0.01, "C": -0.01}),
        bl.View("C returns 3%", confidence=0),
    ]
    report = write_and_parse_report(bl.optimize(bl.blend(market, views)), tmp_path)
    assert len(report.find("th", string="Without it").find_parent("table").tbody) == len(views)


def test_invalid_arguments_write_no_file(market, tmp_path):
    portfolio = bl.optimize(bl.blend(market))
    with pytest.raises(bl.InputError, match=r"Use committee\.html"):
        bl.write_report(portfolio, tmp_path / "committee.pdf")
    with pytest.raises(bl.InputError, match="draws"):
        bl.write_report(portfolio, tmp_path / "committee.html", draws=-1)
    with pytest.raises(bl.InputError, match="not a Market"):
        bl.write_report(market, tmp_path / "committee.html")
    assert list(tmp_path.iterdir()) == []


def test_report_is_deterministic(market, tmp_path):
    portfolio = bl.optimize(bl.blend(market, "A returns 10%"))
    first, second = (bl.write_report(portfolio, tmp_path / f"{n}.html", draws=50) for n in "ab")
    assert first.read_bytes() == second.read_bytes()


def open_report(page, portfolio, directory, **options):
    page.goto(bl.write_report(portfolio, directory / "report.html", draws=20, **options).as_uri())
    page.wait_for_selector("body[data-drawn]")


def test_charts_render_in_desktop_mobile_and_print_layouts(page, tmp_path):
    rng = np.random.default_rng(0)
    market = build_random_market(rng, 60, observations=500)
    open_report(page, bl.optimize(bl.blend(market, build_random_views(rng, market, 3))), tmp_path)
    assert page.locator(".plot:has(.main-svg)").count() == 9
    page.set_viewport_size({"width": 380, "height": 800})
    page.wait_for_function(
        "() => [...document.querySelectorAll('.plot')].every((p) => p.layout.width < 380)"
    )
    assert page.evaluate("document.documentElement.scrollWidth") <= 380
    page.emulate_media(media="print")
    assert page.locator(".paper:visible").count() == 9
    assert page.locator(".plot:visible").count() == 0
    assert page.evaluate("[...document.images].every((image) => image.naturalWidth > 0)")


def test_names_are_escaped(page, covariance, tmp_path):
    open_report(
        page,
        bl.load(write_injection_spec(tmp_path, covariance)).run(),
        tmp_path,
        title=INJECTION_NAMES[1],
    )
    assert page.inner_text("h1") == INJECTION_NAMES[1]
    assert set(INJECTION_NAMES) <= set(page.locator("td").all_text_contents())
    ticks = page.locator(".plot").first.locator(".ytick").all_text_contents()
    assert sorted(tick[:18] for tick in ticks) == sorted(name[:18] for name in INJECTION_NAMES)
    assert f"View 2: {INJECTION_NAMES[1]}" in page.locator(".legendtext").all_text_contents()
    assert page.locator("img:not(.paper), b").count() == 0
    assert page.evaluate("[...document.images].every((image) => image.naturalWidth > 0)")


def get_table_rows(report, heading):
    """Return the cell texts of the table that has a column `heading`."""
    table = report.find("th", string=heading).find_parent("table")
    return [[cell.text for cell in row] for row in table.select("tbody tr")]


def test_key_figures_and_shadow_price_match_the_closed_form(market, tmp_path):
    """A tilt t in A gains 0.02t - 0.05t² for 0.2t of tracking error, so the limit holds t at 0.1.

    The benchmark earns 5.396% with a variance of 0.016785, and the portfolio's is 0.021985.
    """
    mandate = bl.Mandate(long_only=False, cash_bounds=(None, None), tracking_error="2%")
    holdings = {"A": 0.2, "B": 0.3, "C": 0.5}
    portfolio = bl.optimize(bl.blend(market, "A returns 10%"), mandate, holdings=holdings)
    report = write_and_parse_report(portfolio, tmp_path)
    assert [[part.text for part in tile] for tile in report.select_one(".tiles")] == [
        ["Return over cash", "6.2%", "benchmark 5.4%"],
        ["Volatility", "14.8%", "benchmark 13.0%"],
        ["Tracking error", "2.0%", "limit 2.0%"],
        ["Active share", "10.0%", "of the weight differs"],
        ["Turnover", "35.0%", "no limit set"],
    ]
    assert get_table_rows(report, "Worth") == [
        ["Tracking-error limit of 2%", "binds", "2.00%", "5.00 bp"]
    ]


@pytest.mark.parametrize(
    ("certainty", "changes"),
    [
        ({"confidence": "60%"}, ["12.0% (A -12.0)", "24.0% (A -24.0)"]),
        ({"stdev": "4%"}, ["11.1% (A -11.1)", "22.2% (A -22.2)"]),
    ],
)
def test_view_sensitivity_matches_the_closed_form(market, tmp_path, certainty, changes):
    """The tilt is 0.4 times the confidence, and stdev=4% is a confidence of 0.002 / 0.0036."""
    posterior = bl.blend(market, [bl.View("A returns 10%", **certainty)])
    report = write_and_parse_report(bl.optimize(posterior, bl.Mandate.unconstrained()), tmp_path)
    assert [row[2:] for row in get_table_rows(report, "Without it")] == [changes]


def test_asset_table_is_searched_and_sorted_by_keyboard(page, tmp_path):
    rng = np.random.default_rng(0)
    market = build_random_market(rng, 60)
    portfolio = bl.optimize(bl.blend(market, build_random_views(rng, market, 2)))
    open_report(page, portfolio, tmp_path)
    names = page.locator(".assets tbody tr:visible td:first-child")
    assert names.count() == 60
    page.get_by_label("Search the assets").press_sequentially("s4")
    assert sorted(names.all_text_contents()) == ["S4", *(f"S4{digit}" for digit in range(10))]
    assert page.inner_text(".assets [role=status]").startswith("11 of 60")
    page.get_by_label("Search the assets").clear()
    button = page.locator(".assets").get_by_role("button", name="Benchmark")
    button.press("Enter")
    assert names.first.text_content() == market.weights.idxmax()
    button.press("Space")
    assert page.inner_text(".assets [aria-sort=ascending]") == "Benchmark"
    assert market.weights[names.first.text_content()] < market.weights.min() + 1e-4
