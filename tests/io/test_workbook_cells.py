"""Cells whose stored value is not what the spreadsheet shows, and files with a wrong extension."""

import gzip
import zipfile

import numpy as np
import openpyxl
import pytest
import xlsxwriter

import blacklitterman as bl
from blacklitterman.io.matrices import read_column, read_matrix
from blacklitterman.io.views import read_views


@pytest.fixture
def write_workbook(tmp_path):
    """Return a function that saves rows with openpyxl, with merged ranges and number formats."""

    def write_rows(rows, merged=(), formats=None):
        workbook = openpyxl.Workbook()
        for row in rows:
            workbook.active.append(row)
        for cell_range in merged:
            workbook.active.merge_cells(cell_range)
        for cell_range, number_format in (formats or {}).items():
            for row in workbook.active[cell_range]:
                for cell in row:
                    cell.number_format = number_format
        workbook.save(tmp_path / "book.xlsx")
        return tmp_path / "book.xlsx"

    return write_rows


def write_with_xlsxwriter(path, rows, results=None):
    with xlsxwriter.Workbook(path) as workbook:
        sheet = workbook.add_worksheet()
        for index, row in enumerate(rows):
            sheet.write_row(index, 0, row)
        for cell, (formula, value) in (results or {}).items():
            sheet.write_formula(cell, formula, None, value)
    return path


WEIGHTS = [["asset", "weight"], ["A", 30], ["B", 20]]
UNCALCULATED_CASES = [
    (bl.read_universe, [*WEIGHTS, ["C", "=100-B2-B3"]], "B4"),
    (bl.read_universe, [*WEIGHTS, ["=UPPER(D1)", 50]], "A4"),
    (bl.read_universe, [["asset", "cap", "sector"], ["A", 1, "Tech"], ["B", 1, "=C2"]], "C3"),
    (
        bl.read_prices,
        [["Date", "A", "B"], ["2024-01-12", 1, "=B2"], ["2024-01-15", 2, "=B3"]],
        "C2",
    ),
    (bl.read_prices, [["Date", "A"], ["2024-01-12", 1], ["=A2+3", 2]], "A3"),
    (bl.read_prices, [["Date", "A", "=Z1"], ["2024-01-12", 1, 2]], "C1"),
    (bl.read_accounts, [["asset", "value"], ["A", 100], ["Cash", "=150-B2"]], "B3"),
    (bl.read_cash_rates, [["Date", "Rate"], ["2024-01-12", 4], ["2024-01-15", "=B2"]], "B3"),
    (read_matrix, [[None, "A", "B"], ["A", 1, "=B3"], ["B", 0.5, 1]], "C2"),
    (read_views, [["view", "confidence"], ["A beats B", "=1/2"]], "B2"),
    (read_views, [["view"], ['="A beats "&"B"']], "A2"),
    (bl.read_assumptions, [["asset", "return", "risk"], ["A", 7, 16], ["B", "=B2-3", 5]], "B3"),
]


@pytest.mark.parametrize("library", ["openpyxl", "xlsxwriter"])
@pytest.mark.parametrize(("reader", "rows", "cell"), UNCALCULATED_CASES)
def test_uncalculated_formula_is_named(write_workbook, tmp_path, library, reader, rows, cell):
    is_openpyxl = library == "openpyxl"
    path = write_workbook(rows) if is_openpyxl else write_with_xlsxwriter(tmp_path / "x.xlsx", rows)
    with pytest.raises(bl.InputError, match=f"cell {cell} contains a formula that was never"):
        reader(path)


def test_formula_with_a_result_or_in_an_unused_cell_is_accepted(write_workbook, tmp_path):
    path = write_with_xlsxwriter(tmp_path / "x.xlsx", [*WEIGHTS, ["C"]], {"B4": ("=100-B2-B3", 50)})
    assert bl.read_universe(path)["weight"].tolist() == [0.3, 0.2, 0.5]
    rows = [["asset", "weight", "note"], ["A", 60, "=B2"], ["B", 40], ["Total", "=SUM(B2:B3)"]]
    assert bl.read_universe(write_workbook(rows))["weight"].tolist() == [0.6, 0.4]


def test_calculated_zero_is_accepted(tmp_path):
    path = write_with_xlsxwriter(tmp_path / "x.xlsx", [*WEIGHTS, ["C", "=50-B2-B3"]])
    # Excel removes this attribute when it has calculated and saved a workbook.
    with zipfile.ZipFile(path) as source, zipfile.ZipFile(tmp_path / "saved.xlsx", "w") as target:
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(b' fullCalcOnLoad="1"', b""))
    assert bl.read_universe(tmp_path / "saved.xlsx")["weight"].tolist() == [0.6, 0.4, 0]


def test_merged_sector_limits_every_merged_row(write_workbook, covariance):
    rows = [
        ["Policy mix"],
        ["asset", "weight", "sector"],
        ["A", 50, "Tech"],
        ["B", 30],
        ["C", 20, "Oil"],
    ]
    universe = bl.read_universe(write_workbook(rows, merged=["A1:C1", "C3:C4"]))
    market = bl.Market(covariance, universe, groups=universe["sector"], period="year")
    portfolio = bl.optimize(bl.blend(market, []), bl.Mandate(limits=["Tech <= 40%"]))
    assert portfolio.weights[["A", "B"]].sum() == pytest.approx(0.4)


def test_merged_confidence_account_and_date_apply_to_every_row(write_workbook):
    rows = [["view", "confidence"], ["A beats B", 0.8], ["B beats C"], ["C beats D"]]
    views, _ = read_views(write_workbook(rows, merged=["B2:B3"], formats={"B2:B2": "0%"}))
    assert [view.get("confidence") for view in views.values()] == ["80%", "80%", None]
    rows = [["account", "asset", "value"], ["IRA", "A", 1], [None, "B", 2], ["Joint", "A", 4]]
    accounts = bl.read_accounts(write_workbook(rows, merged=["A2:A3"]))
    assert {name: account.value for name, account in accounts.items()} == {"IRA": 3, "Joint": 4}
    rows = [["date", "ticker", "price"], ["2024-01-12", "A", 1], [None, "B", 2]]
    assert bl.read_prices(write_workbook(rows, merged=["A2:A3"])).iloc[0].tolist() == [1, 2]


@pytest.mark.parametrize("reader", [bl.read_universe, bl.read_accounts])
def test_merged_amount_is_ambiguous(write_workbook, reader):
    path = write_workbook([["asset", "weight"], ["A", 60], ["B"], ["C", 40]], merged=["B2:B3"])
    with pytest.raises(bl.InputError, match=r"row 3: a number in column 'weight' is merged"):
        reader(path)


@pytest.mark.parametrize("error_text", ["#REF!", "#N/A", "#NAME?", "#BEZUG!", "Err:502"])
@pytest.mark.parametrize("is_workbook", [False, True])
@pytest.mark.parametrize(
    ("reader", "text"),
    [
        (bl.read_universe, "asset,weight,sector\nA,60,Tech\nB,40,{}"),
        (bl.read_universe, "asset,weight\nA,60\n{},40"),
        (bl.read_accounts, "account,asset,value\nIRA,A,60\n{},B,40"),
        (bl.read_prices, "date,ticker,price\n2024-01-12,A,1\n2024-01-12,{},2"),
        (bl.read_prices, "Date,A,{}\n2024-01-12,1,2"),
        (read_views, "view,end\nA beats B,{}"),
    ],
)
def test_error_value_is_never_a_label(
    write_table, write_workbook, reader, text, is_workbook, error_text
):
    text = text.format(error_text)
    rows = [line.split(",") for line in text.split("\n")]
    with pytest.raises(bl.InputError, match="is a spreadsheet error"):
        reader(write_workbook(rows) if is_workbook else write_table(text))


def test_column_of_error_values_is_not_dropped(write_table):
    with pytest.raises(bl.InputError, match="'#REF!' in column 'B'"):
        bl.read_prices(write_table("Date,A,B\n2024-01-12,1,#REF!\n2024-01-15,2,#REF!"))


def test_zero_padded_codes_keep_their_zeros(write_workbook, write_table):
    path = write_workbook([["asset", "cap"], [700, 3], [5, 1]], formats={"A2:A3": "0000"})
    assert list(bl.read_universe(path).index) == ["0700", "0005"]
    path = write_workbook([["Date", 5930], ["2024-01-12", 7]], formats={"B1:B2": "000000"})
    assert bl.read_prices(path).iloc[0].to_dict() == {"005930": 7}
    assert list(bl.read_universe(write_table('asset,cap\n="0700",3')).index) == ["0700"]


@pytest.mark.parametrize("number_format", ["0%", "0.00%", "0.0%;[Red]-0.0%"])
def test_percent_format_is_independent_of_unit(write_workbook, number_format):
    rows = [["Date", "A"], ["2024-01-31", 0.015], ["2024-02-29", -0.02]]
    path = write_workbook(rows, formats={"B2:B3": number_format})
    assert bl.read_returns(path)["A"].tolist() == [0.015, -0.02]
    np.testing.assert_allclose(bl.read_returns(path, unit="percent")["A"], [1.5, -2])
    np.testing.assert_allclose(bl.read_cash_rates(path), [0.015, -0.02])
    path = write_workbook([["asset", "Vol (%)"], ["A", 0.16]], formats={"B2:B2": number_format})
    assert read_column(path, ("vol",), "volatility")["A"] == 0.16


def test_literal_percent_sign_does_not_scale(write_workbook):
    path = write_workbook([["Date", "A"], ["2024-01-31", 1.5]], formats={"B2:B2": '0.0"%"'})
    assert bl.read_returns(path, unit="percent")["A"].tolist() == [1.5]


def test_partial_percent_format_is_an_error_only_if_scales_differ(write_workbook):
    path = write_workbook([["asset", "weight"], ["A", 0.6], ["B", 0.4]], formats={"B2:B2": "0%"})
    assert bl.read_universe(path)["weight"].tolist() == [0.6, 0.4]
    path = write_workbook([["asset", "weight"], ["A", 0.6], ["B", 40]], formats={"B2:B2": "0%"})
    with pytest.raises(bl.InputError, match="row 3: 40 has no % sign"):
        bl.read_universe(path)


def write_ods(path, *rows):
    prefix = "urn:oasis:names:tc:opendocument:xmlns"
    namespaces = " ".join(f'xmlns:{n}="{prefix}:{n}:1.0"' for n in ("office", "table", "text"))
    body = "".join(f"<table:table-row>{''.join(cells)}</table:table-row>" for cells in rows)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f"<office:document-content {namespaces}><office:body><office:spreadsheet>"
            f'<table:table table:name="Sheet1">{body}</table:table>'
            "</office:spreadsheet></office:body></office:document-content>",
        )
    return path


def format_ods_cell(text, value=None, value_type="float", attributes=""):
    typing = f'"{value_type}" office:value="{value}"' if value else '"string"'
    return (
        f"<table:table-cell office:value-type={typing} {attributes}>"
        f"<text:p>{text}</text:p></table:table-cell>"
    )


def test_open_document_has_merges_formats_and_formulas(tmp_path):
    header = [format_ods_cell(text) for text in ("asset", "weight", "sector")]
    first_row = [
        format_ods_cell("0700", 700),
        format_ods_cell("60%", 0.6, "percentage"),
        format_ods_cell("Tech", attributes='table:number-rows-spanned="2"'),
    ]
    second_row = [format_ods_cell("B"), format_ods_cell("0.4", 0.4), "<table:covered-table-cell/>"]
    universe = bl.read_universe(write_ods(tmp_path / "u.ods", header, first_row, second_row))
    assert universe.to_dict("index") == {
        "0700": {"weight": 0.6, "sector": "Tech"},
        "B": {"weight": 0.4, "sector": "Tech"},
    }
    second_row[1] = '<table:table-cell table:formula="of:=1-[.B2]"/>'
    with pytest.raises(bl.InputError, match="cell B3 contains a formula"):
        bl.read_universe(write_ods(tmp_path / "u.ods", header, first_row, second_row))


@pytest.mark.parametrize("name", ["u.xls", "u.xlsx", "u.csv", "u.parquet", "u.dat"])
@pytest.mark.parametrize("content", ["tsv", "xlsx", "gzip", "zip"])
def test_content_determines_the_format(write_workbook, tmp_path, name, content):
    path, text = tmp_path / name, "asset\tweight\nA\t30\nB\t20"
    if content == "xlsx":
        path.write_bytes(write_workbook(WEIGHTS).read_bytes())
    elif content == "zip":
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("u.csv", text)
    else:
        path.write_bytes(
            text.encode("utf-16") if content == "tsv" else gzip.compress(text.encode())
        )
    assert bl.read_universe(path)["weight"].tolist() == [0.6, 0.4]


def test_web_page_named_as_a_workbook_is_identified(write_table):
    with pytest.raises(bl.InputError, match="contains HTML or XML"):
        bl.read_universe(write_table("<html><table><tr><td>asset</td></tr></table>", "u.xls"))
