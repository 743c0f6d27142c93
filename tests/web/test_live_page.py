"""Browser tests of the live page."""

import pytest

import blacklitterman as bl
from tests.cli import commands
from tests.reporting.helpers import (
    INJECTION_NAMES,
    run_server,
    write_injection_spec,
    write_standard_spec,
)
from tests.web.helpers import add_entry, download_file, read_chart_weights, wait_for_state


def test_editing_session_updates_charts_and_downloads(page, tmp_path):
    spec_path = commands.write_spec(
        tmp_path, commands.format_views("A returns 10%"), commands.UNCONSTRAINED
    )
    original_bytes = spec_path.read_bytes()
    with run_server(spec_path) as server:
        page.goto(server.url)
        wait_for_state(page)
        assert commands.is_close(read_chart_weights(page), (0.7, 0.3, 0.2))

        slider = page.locator("#views [type=range]")
        box = slider.bounding_box()
        slider.hover()
        page.mouse.down()
        page.mouse.move(box["x"] + box["width"] + 20, box["y"] + box["height"] / 2, steps=12)
        page.mouse.up()
        wait_for_state(page)
        assert commands.is_close(read_chart_weights(page), (0.9, 0.3, 0.2))
        assert "Overweight A (+40.0 points)" in page.inner_text(".lead")

        add_entry(page, "view", "Enrgy beats B by 1%")
        wait_for_state(page, "error")
        assert "Did you mean 'Energy'?" in page.inner_text("#views > :nth-child(2) .error")
        assert commands.is_close(read_chart_weights(page), (0.9, 0.3, 0.2))
        page.get_by_text("Download spec").click()
        page.locator("#action-error", has_text="Did you mean 'Energy'?").wait_for()

        page.fill("#views > :nth-child(2) .expression", "Energy beats B by 1%")
        page.check("#invested")
        page.get_by_label("Largest weight, slider").fill("60")
        add_entry(page, "limit", "B >= 20%")
        wait_for_state(page)
        assert page.locator(".invalid, #notice:visible").count() == 0
        assert "Binds on A" in page.inner_text("[data-field=max_weight] .status")
        assert "Energy beats B by 1%" in page.inner_text("#reasons")

        edited = download_file(page, "Download spec", tmp_path / "downloads" / "edited.toml")
        assert commands.run_json(edited)["weights"] == pytest.approx(
            read_chart_weights(page), abs=1e-9
        )
        assert (read_chart_weights(page)["A"], len(bl.load(edited).views())) == (
            pytest.approx(0.6),
            2,
        )

        lead_text, report = (
            page.inner_text(".lead"),
            download_file(page, "Download report", tmp_path / "r.html"),
        )
        page.get_by_text("Reset").click()
        wait_for_state(page)
        assert commands.is_close(read_chart_weights(page), (0.7, 0.3, 0.2))
    page.goto(report.as_uri())
    page.wait_for_selector("body[data-drawn]")
    assert page.inner_text(".lead") == lead_text
    assert spec_path.read_bytes() == original_bytes


def test_infeasible_constraint_shows_error_at_its_slider(page, tmp_path):
    with run_server(write_standard_spec(tmp_path)) as server:
        page.goto(server.url)
        wait_for_state(page)
        page.get_by_label("Largest weight, slider").fill("20")
        wait_for_state(page, "error")
        assert page.inner_text("[data-field=max_weight] .error")
        page.get_by_label("Remove Largest weight").click()
        wait_for_state(page)
        assert read_chart_weights(page)["A"] > 0.55


def test_open_panel_updates_after_edit(page, tmp_path):
    with run_server(write_standard_spec(tmp_path)) as server:
        page.goto(server.url)
        page.get_by_text("How sure it is").click()
        panel = page.locator("[data-panel=uncertainty]")
        panel.locator("td", has_text="Growth").wait_for()
        page.get_by_label("Remove view").first.click()
        panel.locator("td", has_text="Growth").wait_for(state="detached")
        panel.locator(".plot .main-svg").first.wait_for()


def test_names_are_not_parsed_as_html(page, covariance, tmp_path):
    with run_server(write_injection_spec(tmp_path, covariance)) as server:
        page.goto(server.url)
        wait_for_state(page)
        assert page.inner_text("#views > :nth-child(2) .name") == INJECTION_NAMES[1]
        assert set(INJECTION_NAMES) <= set(page.locator("#reasons td").all_text_contents())
        add_entry(page, "view", "<img src=y onerror=alert(2)> returns 5%")
        wait_for_state(page, "error")
        assert "<img src=y" in page.inner_text(".invalid .error")
        assert page.locator("img, b").count() == 0


def test_split_by_many_views_follows_the_weights(page, tmp_path):
    views = commands.format_views(*(f"A returns {percent}%" for percent in range(8, 13)))
    with run_server(commands.write_spec(tmp_path, views)) as server:
        page.goto(server.url)
        page.locator("#reasons[aria-busy=false]", has_text="A returns 12%").wait_for()
        with page.expect_request("**/explanation"):
            page.locator("#views [type=range]").last.fill("0")
        page.locator("#reasons[aria-busy=false]", has_text="A returns 11%").wait_for()
        assert "A returns 12%" not in page.inner_text("#reasons .findings")
