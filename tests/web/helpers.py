"""Actions on the live page in a browser."""


def wait_for_state(page, state="ready"):
    page.wait_for_selector(f"body[data-state={state}]")


def read_chart_weights(page):
    """Return the weights in the allocation chart after the next animation frame."""
    page.evaluate("new Promise(requestAnimationFrame)")
    bars = page.evaluate("document.querySelector('#allocation .plot').data[1]")
    return dict(zip(bars["hovertext"], bars["x"], strict=True))


def add_entry(page, kind, text):
    page.fill(f"#add-{kind} input", text)
    page.click(f"#add-{kind} button")


def download_file(page, label, path):
    with page.expect_download() as event:
        page.get_by_text(label).click()
    event.value.save_as(path)
    return path
