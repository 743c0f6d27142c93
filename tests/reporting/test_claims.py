"""Each computed claim of a report, checked against plain re-solves."""

import re
from statistics import NormalDist

import numpy as np
import pytest

import blacklitterman as bl
from tests.analysis.oracle import average_over_orders, build_subset_solver
from tests.problems import build_random_market, get_dense_covariance
from tests.reporting.test_report import get_table_rows, write_and_parse_report

MARKET = build_random_market(np.random.default_rng(3), 8, observations=400)
BENCHMARK, COVARIANCE = MARKET.weights.to_numpy(), get_dense_covariance(MARKET)
INDICES = {name: index for index, name in enumerate(MARKET.assets)}
HOLDINGS = dict.fromkeys(MARKET.assets, 1 / 8)
VIEW_SETS = {
    "none": [],
    "returns": [bl.View("S0 beats S3 by 9%", confidence="60%", name="Growth"), "S4 returns 1%"],
    "ordinal": ["S2 > S5 > S6", "overweight S7", "S1 returns at least 12%"],
    "sets": [
        bl.View.alphas({"S0": 0.03, "S6": -0.02}),
        "G1 beats G2 by 5%",
        bl.View("S3 returns 20%", confidence=0),
    ],
}
MANDATES = {
    "default": bl.Mandate(),
    "active": bl.Mandate(max_active="4%", tracking_error="2%", group_active={"sector": "6%"}),
    "breached": bl.Mandate(max_weight=f"{85 * BENCHMARK.max():.0f}%"),
    "cost": bl.Mandate(cost="40bp", long_only=False, gross=1.3),
}
VOLATILITY = (BENCHMARK @ COVARIANCE @ BENCHMARK) ** 0.5
OBJECTIVES = {
    "the mandate": None,
    "the Sharpe-ratio objective": bl.MaxSharpe(),
    "the minimum-volatility objective": bl.MinVariance(),
    "the risk target": bl.TargetRisk(round(0.98 * VOLATILITY, 3)),
    "the robust objective": bl.Robust(0.6),
}
NUMBER = r"[+-]?\d+(?:\.\d+)?"
# Keywords and class names, and numbers with an exponent.
PYTHON_PATTERN = r"\b[a-z]+_[a-z_]+\b|Mandate\(|\b(?:Min|Max|Target)[A-Z]\w+|\de[+-]\d|\bnan\b"


def approx_printed(text):
    """Return a comparison with the decimal that `text`, in percent, was rounded from."""
    decimals = len(text.rstrip("%").partition(".")[2])
    return pytest.approx(float(text.rstrip("%")) / 100, abs=0.5 * 10**-decimals / 100 + 2e-6)


def compute_share_moved(change):
    return (np.abs(change).sum() + abs(change.sum())) / 2


class Case:
    """A report, beside the figures that plain re-solves give."""

    def __init__(self, view_set, mandate_name, objective_title, directory):
        self.views, self.mandate = VIEW_SETS[view_set], MANDATES[mandate_name]
        self.options = {"objective": OBJECTIVES[objective_title], "holdings": HOLDINGS}
        self.solve_subset = build_subset_solver(MARKET, self.views, self.mandate, **self.options)
        posterior = bl.blend(MARKET, self.views)
        portfolio = bl.optimize(posterior, self.mandate, **self.options)
        self.mean, self.weights = posterior.excess_returns.to_numpy(), portfolio.weights.to_numpy()
        self.tilts, self.baseline = self.weights - BENCHMARK, self.solve_subset(frozenset())
        columns = average_over_orders(self.solve_subset, len(self.views)).T
        self.columns = {f"view {number}": column for number, column in enumerate(columns, 1)}
        self.mandate_titles = [objective_title] * (self.options["objective"] is not None)
        self.mandate_titles += {
            "breached": [f"the weight cap of {85 * BENCHMARK.max():.0f}%"],
            "cost": ["the cost of trading"],
        }.get(mandate_name, [])
        self.columns |= self.split_mandate()
        self.report = write_and_parse_report(portfolio, directory, draws=2)
        self.text = self.report.article.get_text(" ")

    def split_mandate(self):
        """Return the Shapley value of the objective and of the cap or cost, with no views."""
        tilts = self.baseline - BENCHMARK
        if len(self.mandate_titles) < 2:
            return dict.fromkeys(self.mandate_titles, tilts)
        costless = bl.Mandate(long_only=False, gross=1.3) if self.mandate.cost else bl.Mandate()
        objective_alone = bl.optimize(bl.blend(MARKET), costless, **self.options).tilts
        other_alone = bl.optimize(bl.blend(MARKET), self.mandate, holdings=HOLDINGS).tilts
        objective_part = (objective_alone + tilts - other_alone).to_numpy() / 2
        return dict(zip(self.mandate_titles, (objective_part, tilts - objective_part), strict=True))

    def find_column(self, text):
        """Return the column of the one cause that `text` names."""
        (title,) = (title for title in self.columns if title.lower() in text.lower())
        return self.columns[title]


def check_decision(case):
    lead = case.report.select_one(".lead").text
    if np.abs(case.tilts).max() < 1e-6:
        assert lead.startswith("Hold the benchmark")
        return
    for verb, sign in (("Overweight", 1), ("Underweight", -1)):
        name, points = re.search(rf"{verb} (S\d) \(({NUMBER})", lead).groups()
        assert case.tilts[INDICES[name]] == approx_printed(points)
        assert sign * case.tilts[INDICES[name]] == pytest.approx((sign * case.tilts).max())
    verb, amount = re.search(rf"(beat|trail) the benchmark by ({NUMBER})%", lead).groups()
    active_return = case.mean @ case.tilts
    assert active_return * (1 if verb == "beat" else -1) == approx_printed(amount)
    assert ("lower return is accepted" in case.text) == (active_return <= -5e-5)
    if "it takes less risk" in case.text:
        assert case.weights @ COVARIANCE @ case.weights < VOLATILITY**2
    if "would breach" in case.text:
        assert BENCHMARK.max() > case.mandate.max_weight
    outcomes = NormalDist(active_return, (case.tilts @ COVARIANCE @ case.tilts) ** 0.5)
    assert outcomes.cdf(0) == approx_printed(re.search(r"over a year is (\d+)%", case.text)[1])
    if match := re.search(
        rf"no merit, it is expected to (beat|trail) .*? by ({NUMBER})%", case.text
    ):
        sign = 1 if match[1] == "beat" else -1
        assert sign * MARKET.equilibrium.to_numpy() @ case.tilts == approx_printed(match[2])
    name = re.search(r"source of tracking error is the \w+ in (S\d)", case.text)[1]
    assert INDICES[name] == (case.tilts * (COVARIANCE @ case.tilts)).argmax()


def check_drivers(case):
    items = [item.text for item in case.report.select(".findings li") if " moves " in item.text]
    shares = sorted(map(compute_share_moved, case.columns.values()), reverse=True)
    expected_shares = [share for share in shares if share >= 5e-5][:3]
    for item, expected_share in zip(items, expected_shares, strict=True):
        column = case.find_column(item)
        assert compute_share_moved(column) == pytest.approx(expected_share, abs=1e-5)
        assert expected_share == approx_printed(re.search(rf"moves ({NUMBER})%", item)[1])
        for name, points in re.findall(rf"(S\d) \(({NUMBER})\)", item):
            assert column[INDICES[name]] == approx_printed(points)
    has_effect = compute_share_moved(case.weights - case.baseline) >= 5e-5
    assert ("The views change nothing" in case.text) == (bool(case.views) and not has_effect)
    if has_effect:
        verb, amount = re.search(rf"views (raise|lower) .*? by ({NUMBER})%", case.text).groups()
        traded = np.abs(case.weights - 1 / 8).sum() - np.abs(case.baseline - 1 / 8).sum()
        gain = case.mean @ (case.weights - case.baseline) - case.mandate.cost * traded
        assert gain * (1 if verb == "raise" else -1) == approx_printed(amount)


def check_reasons(case):
    rows = get_table_rows(case.report, "Reason")
    assert sorted(row[0] for row in rows) == sorted(INDICES)
    for name, *_, reason in rows:
        index = INDICES[name]
        assert reason.startswith("At its benchmark") == (abs(case.tilts[index]) < 5e-5)
        if not reason.startswith("At its benchmark"):
            check_reason(case, index, reason)


def check_reason(case, index, reason):
    main, *clauses = reason.removesuffix(".").split("; ")
    column, sign = case.find_column(main), np.sign(case.tilts[index])
    assert column[index] == approx_printed(re.search(rf"\(({NUMBER})\)$", main)[1])
    assert (
        sign * column[index] >= max(sign * other[index] for other in case.columns.values()) - 1e-6
    )
    if match := re.search(r"(buys|raises|sells|lowers|cuts) it", main):
        assert (match[1] in ("buys", "raises")) == (sign > 0)
    if match := re.search(r"(pays for|proceeds of|hedges) (S\d)", main):
        assert column[INDICES[match[2]]] * sign < 0
        assert match[1] != ("pays for" if sign > 0 else "proceeds of")
    if match := re.search(r"stands in for (S\d), which view \d (buys|sells)", main):
        assert (match[2] == "buys") == (sign > 0)
        assert match[1] != f"S{index}"
    for clause in clauses:
        if match := re.search(rf"(adds|takes back) ({NUMBER})$", clause):
            factor = 1 if match[1] == "adds" else -sign
            assert factor * case.find_column(clause)[index] == approx_printed(match[2])
        elif clause == "it is not held":
            assert case.weights[index] == pytest.approx(0, abs=1e-7)
        elif "active-weight limit" in clause:
            assert abs(case.tilts[index]) == pytest.approx(case.mandate.max_active, abs=1e-7)


def check_sensitivity(case):
    if not case.report.find("th", string="Without it"):
        assert not case.views or isinstance(case.options["objective"], bl.MinVariance)
        return
    shares = []
    for label, _, _, cell in get_table_rows(case.report, "Without it"):
        others = frozenset(range(len(case.views))) - {int(re.match(r"View (\d)", label)[1]) - 1}
        shares.append(compute_share_moved(case.solve_subset(others) - case.weights))
        assert shares[-1] == approx_printed("0.00" if cell == "nothing moves" else cell.split()[0])
    assert len(shares) == len(case.views)
    assert shares == pytest.approx(sorted(shares, reverse=True), abs=1e-6)


# Every pair of a set of views, a mandate and an objective occurs in at least one case.
@pytest.mark.parametrize(
    ("view_set", "mandate_name", "objective_title"),
    [
        (view_set, [*MANDATES][(row + column) % len(MANDATES)], title)
        for row, view_set in enumerate(VIEW_SETS)
        for column, title in enumerate(OBJECTIVES)
    ],
)
def test_claims_match_plain_solves(view_set, mandate_name, objective_title, tmp_path):
    case = Case(view_set, mandate_name, objective_title, tmp_path)
    for check in (check_decision, check_drivers, check_reasons, check_sensitivity):
        check(case)
    assert not re.findall(PYTHON_PATTERN, case.text)


def test_views_are_numbered_with_their_words_and_largest_alphas(tmp_path):
    alphas = bl.View.alphas({f"S{i}": (i - 5) / 100 for i in range(8)}, name="Scores")
    posterior = bl.blend(MARKET, [*VIEW_SETS["returns"], alphas])
    rows = get_table_rows(write_and_parse_report(bl.optimize(posterior), tmp_path, draws=2), "No.")
    assert rows[0][:3] == ["1", "Growth: S0 beats S3 by 9%", "60%"]
    assert rows[2][1].startswith("Scores: alphas on 8 assets (the largest are S0 -5.00%, S1 -4.00%")


def test_active_share_has_one_value(market, tmp_path):
    portfolio = bl.optimize(bl.blend(market, "A returns 20%"), bl.Mandate.unconstrained())
    text = write_and_parse_report(portfolio, tmp_path).get_text(" ")
    for phrase in ("Active share 70.0%", "moves 70.0% of the portfolio", "views move 70.0% of"):
        assert phrase in text
