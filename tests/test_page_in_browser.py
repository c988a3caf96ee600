"""The saved and the live page in Chromium. The live one comes from a real monitor on loopback."""

import contextlib
import os
import re
import shutil
import subprocess
import sys
import time

import numpy as np
import pytest
from pages import MARKUP, shop_rows, story

import streammetrics as sm

pytestmark = pytest.mark.heavy

TOKEN = "a token for this test"
# The least contrast of any text with what is behind it, by WCAG's formula.
LEAST_CONTRAST = """() => {
  const pen = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
  const luminance = (layers) => {
    for (const colour of layers) { pen.fillStyle = colour; pen.fillRect(0, 0, 1, 1); }
    const [r, g, b] = [...pen.getImageData(0, 0, 1, 1).data].map((c) => c / 255)
      .map((c) => (c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4));
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const hasText = (e) => [...e.childNodes].some((n) => n.nodeType === 3 && n.data.trim());
  return Math.min(...[...document.body.querySelectorAll("*")].filter(hasText).map((element) => {
    const behind = [], style = getComputedStyle(element);
    for (let e = element; e; e = e.parentElement) {
      behind.unshift(getComputedStyle(e).backgroundColor);
    }
    const ink = element.tagName === "text" ? style.fill : style.color;
    const ratio = luminance([ink]) / luminance(["white", ...behind]);
    return Math.max(ratio, 1 / ratio);
  }));
}"""


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=shutil.which("chromium"), chromium_sandbox=os.geteuid() != 0
        )


@pytest.fixture
def expect():
    from playwright.sync_api import expect

    expect.set_options(timeout=60_000)
    return expect


@contextlib.contextmanager
def opened(browser, url, **options):
    """A tab that may report no error, and fetch nothing but its own address."""
    with browser.new_context(**options) as context:
        page, requests, errors = context.new_page(), set(), []
        page.on("request", lambda request: requests.add(re.split("[?#]", request.url)[0]))
        page.on("pageerror", errors.append)
        page.on("console", lambda note: "Security Policy" in note.text and errors.append(note.text))
        page.goto(url)
        yield page
    assert (requests, errors) == ({url}, [])


@pytest.mark.parametrize("theme", ["light", "dark"])
def test_the_first_screen_tells_of_the_incident_at_any_width(browser, tmp_path, theme):
    launch, days, _ = story(shops=("DE", MARKUP + "w" * 80))
    sm.report(days, path := tmp_path / "page.html", baseline=launch, heading=MARKUP)
    with opened(browser, path.as_uri(), offline=True, color_scheme=theme) as page:
        assert page.title() == page.locator("h1").inner_text() == MARKUP
        assert MARKUP in page.locator("#slices tbody th").first.inner_text()
        assert page.evaluate(LEAST_CONTRAST) >= 4.5
        ground = page.evaluate("getComputedStyle(document.body).backgroundColor")
        assert (int(re.search(r"\d+", ground)[0]) < 50) == (theme == "dark")
        page.evaluate("document.querySelectorAll('details').forEach(d => d.open = true)")
        for width in 1400, 768, 320:
            page.set_viewport_size({"width": width, "height": 700})
            assert page.evaluate("document.documentElement.scrollWidth") <= width
            headline = page.locator(".verdict h2").bounding_box()
            assert headline["y"] + headline["height"] < 700
        page.emulate_media(media="print")
        assert page.evaluate(LEAST_CONTRAST) >= 4.5
        assert page.evaluate("getComputedStyle(document.body).color") == "rgb(27, 36, 48)"


def test_a_pair_opens_with_the_better_model(browser, tmp_path):
    rows, pair = shop_rows(range(5)), sm.PairedMetrics()
    pair.update(rows["y_true"], rows["y_score"][::-1], rows["y_score"])
    sm.report(pair, path := tmp_path / "page.html", pair_names=[MARKUP, "challenger"])
    with opened(browser, path.as_uri(), offline=True) as page:
        assert page.locator("h2").first.inner_text().startswith("challenger has the higher")
        assert page.locator("#curves .legend li").first.inner_text().startswith(MARKUP[:20])


@pytest.fixture
def monitor(tmp_path):
    """A monitor with a token, its address, and a function that sends it rows."""
    options = (
        "monitor --listen --port 0 --label y --score p --by shop --time t --window 1h --step 1m"
    )
    with subprocess.Popen(
        [sys.executable, "-m", "streammetrics", *options.split(), "--state", tmp_path / "state"],
        env=os.environ | {"STREAMMETRICS_TOKEN": TOKEN},
        stdin=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            url = re.search(r"(http://\S+/)metrics", process.stderr.readline())[1]
            client = sm.Client(url, token=TOKEN)

            start = time.time() - 600

            def send(shop, rows, minute=1):
                for row, score in enumerate(np.linspace(0, 1, rows).tolist()):
                    client.send(y=row % 2, p=score, shop=shop, t=start + 60 * minute)
                assert client.flush(60)

            yield process, url, send
            client.close()
        finally:
            process.kill()


def test_the_live_page_keeps_the_readers_place_and_says_when_it_is_stale(browser, monitor, expect):
    process, url, send = monitor
    with opened(browser, url, http_credentials={"username": "me", "password": TOKEN}) as page:
        main, menu = page.locator("main"), page.get_by_label("shop", exact=True)
        expect(main).to_contain_text("No rows have come yet")
        page.evaluate("window.isFirstLoad = true")
        send("DE", 100, minute=0)
        send(MARKUP, 200, minute=0)
        expect(main).to_contain_text("Rows counted 300")

        table = page.locator("#tables details").first
        table.locator("summary").click()
        place = table.bounding_box()["y"]
        for shop in "ABC":  # New slices push the whole screen down, and a new period half of it.
            send(shop, 100)
        expect(main).to_contain_text("Rows counted 600")
        assert table.get_attribute("open") is not None
        assert table.locator("summary").evaluate("s => s === document.activeElement")
        assert table.bounding_box()["y"] == pytest.approx(place, abs=2)

        menu.select_option(label=MARKUP[:59] + "…")
        page.get_by_label("Metric", exact=True).select_option("log_loss")
        expect(page.locator("dt").first).to_have_text("Log loss")
        expect(main).to_contain_text("Rows counted 200")
        send("!first in the menu", 10)
        send(MARKUP, 10)
        expect(main).to_contain_text("Rows counted 210")
        assert menu.locator("option:checked").inner_text() == MARKUP[:59] + "…"
        page.go_back()
        page.go_back()
        expect(main).to_contain_text("Rows counted 620")
        expect(menu).to_have_value("")

        process.kill()
        expect(page.get_by_role("alert")).to_contain_text("the monitor does not answer")
        assert page.title().startswith("Out of date")
        assert page.evaluate("window.isFirstLoad")
