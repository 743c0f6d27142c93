"""Browser tests of the draft, undo, Save, and the marks on stale results."""

import random
import threading

import pytest

import blacklitterman as bl
from blacklitterman.solvers.cancellation import ComputationCancelled
from blacklitterman.web import panels
from tests.cli import commands
from tests.reporting.helpers import run_server, write_standard_spec
from tests.web.helpers import add_entry, read_chart_weights, wait_for_state
from tests.web.test_workspace import NAMED_MANDATES

# Bounds a wait only if the test fails.
TIMEOUT_SECONDS = 60
# Exceeds the number of controls on the page.
MAX_TAB_COUNT = 60


def open_page(page, server):
    page.goto(server.url)
    page.wait_for_selector("body:is([data-state=ready], [data-state=error])")


def close_page(page):
    page.locator("#save-status:not(:has-text('Storing'))").wait_for()
    page.goto("about:blank")


def get_input(page, label):
    return page.get_by_label(label, exact=True)


def save_spec(page):
    with page.expect_response("**/save"):
        page.click("#save")
    page.wait_for_selector("#save[aria-disabled=false]")


def test_draft_survives_reload_and_restart_with_changed_file(page, tmp_path):
    path = write_standard_spec(tmp_path)
    with run_server(path) as server:
        open_page(page, server)
        get_input(page, "Largest tilt").fill("abc")
        page.fill("#add-view input", "B returns")
        page.click("#reset")
        page.click("#undo")
        page.locator("#save-status", has_text="Draft stored").wait_for()
        page.reload()
        wait_for_state(page, "error")
        assert page.input_value("#add-view input") == "B returns"
        close_page(page)
    path.write_text(path.read_text().replace("Growth", "Renamed").replace("55%", "52%"))
    with run_server(path) as server:
        open_page(page, server)
        assert get_input(page, "Largest tilt").input_value() == "abc"
        assert page.locator("#views .name").first.inner_text() == "Growth"
        page.click("#load-file")
        wait_for_state(page)
        assert get_input(page, "Largest weight").input_value() == "52%"
        assert page.is_hidden("#conflict")
        page.click("#undo")
        get_input(page, "Largest tilt").fill("9%")
        page.click("#keep-page")
        save_spec(page)
        assert 'new view "B returns" is not added' in page.inner_text("#action-error")
        page.fill("#add-view input", "")
        save_spec(page)
        close_page(page)
    mandate = bl.load(path).mandate()
    assert (mandate.max_weight, mandate.max_active) == (0.55, 0.09)


@pytest.mark.parametrize("width", [390, 1400])
def test_errors_mark_results_stale_and_offer_remedies(page, tmp_path, width):
    page.set_viewport_size({"width": width, "height": 800})
    with run_server(write_standard_spec(tmp_path)) as server:
        open_page(page, server)
        get_input(page, "View").first.fill("Z returns 1%")
        get_input(page, "Largest weight").fill("0.2")
        wait_for_state(page, "error")
        assert page.locator(".invalid").count() == 2
        assert page.get_attribute("#decision", "aria-description") == "Out of date"
        label = page.evaluate(
            "getComputedStyle(document.querySelector('.lead'), '::before').content"
        )
        assert ("Out of date" in label) == (width == 390)
        page.get_by_text("Use 20%").click()
        page.get_by_label("Remove view").first.press("Enter")
        assert page.evaluate("document.activeElement.value") == "C beats B by 1%"
        page.get_by_role("button", name='Set "Largest weight" to').click()
        wait_for_state(page)
        assert page.locator("#decision[data-stale], .invalid").count() == 0
        close_page(page)


def test_sliders_and_levels_keep_their_values(page, tmp_path):
    path = write_standard_spec(tmp_path)
    path.write_text(path.read_text() + '[optimize]\nobjective = "target_risk"\nvolatility = "13%"')
    with run_server(path) as server:
        open_page(page, server)
        for text, expected in [("C <= 8,5%", "C <= 9%"), ("active B >= -3%", "active B >= -2.9%")]:
            get_input(page, "Limit").fill(text)
            get_input(page, "Limit, slider").press("ArrowRight")
            assert get_input(page, "Limit").input_value() == expected
        for measure in ("confidence", "stdev"):
            get_input(page, "How sure").last.select_option(measure)
        assert get_input(page, "How sure, level").last.input_value() == "4%"
        for objective in ("target_return", "target_risk"):
            get_input(page, "Objective").select_option(objective)
            wait_for_state(page)
        assert get_input(page, "Objective's level").input_value() == "13%"
        close_page(page)


def test_pin_compares_named_mandates(page, tmp_path):
    path = commands.write_spec(tmp_path, commands.format_views("A returns 10%"), NAMED_MANDATES)
    with run_server(path) as server:
        open_page(page, server)
        page.click("#pin")
        page.select_option("#mandate-name", "high")
        page.locator("[data-panel=pin]", has_text='Now: max_active = "20%"').wait_for()
        assert "51.0%" in page.inner_text("[data-panel=pin] table")
        close_page(page)


def test_panel_loads_after_connection_is_restored(page, tmp_path):
    with run_server(write_standard_spec(tmp_path)) as server:
        open_page(page, server)
        page.evaluate("window.savedFetch = fetch; window.fetch = () => Promise.reject(); null")
        page.get_by_text("The trades").click()
        page.locator("#connection", has_text="not responding").wait_for()
        assert page.get_attribute("#get-spec", "aria-disabled") == "true"
        page.evaluate("window.fetch = savedFetch; null")
        page.click("#retry")
        page.locator("[data-panel=trades] table").first.wait_for()
        close_page(page)


@pytest.mark.parametrize("trigger", ["edit", "collapse"])
def test_slow_panel_blocks_no_other_and_is_cancelled(page, tmp_path, monkeypatch, trigger):
    cancelled, finished = threading.Event(), threading.Event()

    def solve_until_cancelled(context):
        try:
            while not (cancelled.is_set() or finished.wait(0.05)):
                bl.optimize(context.portfolio.posterior)
        except ComputationCancelled:
            cancelled.set()
            raise
        return []

    monkeypatch.setitem(panels.COLLAPSIBLE_PANELS, "uncertainty", solve_until_cancelled)
    with run_server(write_standard_spec(tmp_path)) as server:
        try:
            open_page(page, server)
            page.get_by_text("How sure it is").click()
            page.get_by_text("The trades").click()
            page.locator("[data-panel=trades] table").first.wait_for()
            with page.expect_event("requestfailed"):
                if trigger == "edit":
                    get_input(page, "Largest weight").fill("60%")
                else:
                    page.get_by_text("How sure it is").click()
            assert cancelled.wait(TIMEOUT_SECONDS)
            close_page(page)
        finally:
            finished.set()


def test_view_is_added_and_saved_by_keyboard_after_back_navigation(page, tmp_path):
    def tab_to_input(label):
        for _ in range(MAX_TAB_COUNT):
            page.keyboard.press("Tab")
            if page.evaluate("document.activeElement.ariaLabel") == label:
                return
        pytest.fail(f"{label} is not reachable with the Tab key")

    path = commands.write_spec(tmp_path, commands.UNCONSTRAINED)
    with run_server(path) as server:
        open_page(page, server)
        tab_to_input("New view")
        page.keyboard.type("A returns 10%\n")
        close_page(page)
        page.go_back()
        wait_for_state(page)
        tab_to_input("How sure, slider")
        page.keyboard.press("End")
        page.keyboard.press("Control+s")
        page.locator("#save-status", has_text="No unsaved edits").wait_for()
        assert page.evaluate("document.activeElement.ariaLabel") == "How sure, slider"
        close_page(page)
    assert commands.is_close(bl.load(path).run().weights.to_dict(), (0.9, 0.3, 0.2))


def test_random_session_saves_the_weights_on_screen(page, tmp_path):
    path, generator = write_standard_spec(tmp_path), random.Random(0)
    actions = [
        lambda: add_entry(page, "view", f"B returns {generator.randint(1, 9)}%"),
        lambda: get_input(page, "Largest weight").fill(f"{generator.randint(45, 70)}%"),
        lambda: get_input(page, "How sure, level").last.fill(f"{generator.randint(5, 19)}%"),
        lambda: page.get_by_label("Remove view").first.click(),
        lambda: page.keyboard.press("Control+z"),
        lambda: page.keyboard.press("Control+Shift+z"),
        lambda: save_spec(page),
        lambda: (close_page(page), open_page(page, server)),
    ]
    for is_last in (False, True):
        with run_server(path) as server:
            open_page(page, server)
            for action in generator.sample(actions, len(actions)):
                action()
                wait_for_state(page)
            weights = read_chart_weights(page)
            if is_last:
                save_spec(page)
            close_page(page)
    assert commands.run_json(path)["weights"] == pytest.approx(weights, abs=1e-9)
