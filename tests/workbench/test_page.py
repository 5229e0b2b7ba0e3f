"""Each job of the workbench, done in a browser as a user would do it."""

import io
import json
import re
from pathlib import Path
from urllib.parse import urlencode
from zipfile import ZipFile

import pytest

from chainrule.examples import bundled

expect = pytest.importorskip("playwright.sync_api", reason="Playwright is not installed").expect
expect.set_options(timeout=30_000)
NEURON = bundled("neuron").read_text()
BOX = "A formula, a model, a lesson or your working"


@pytest.fixture
def visit(browser, served):
    """Opens the page, and fails the test if a script does, or if anything but the server is asked."""
    contexts, errors = [], []

    def opened(fields=None, width=1280, **options):
        contexts.append(browser.new_context(viewport={"width": width, "height": 800}, **options))
        page = contexts[-1].new_page()
        page.set_default_timeout(30_000)
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda message: message.type == "error" and errors.append(message.text))
        own = ("data:", "blob:", served.address)
        page.on("request", lambda request: request.url.startswith(own) or errors.append(request.url))
        page.goto(f"{served.address}#{urlencode(fields or {})}")
        return page

    yield opened
    for context in contexts:
        context.close()
    assert not errors


def document(page):
    """Once the latest edit is answered."""
    page.wait_for_selector('#result[aria-busy="false"]:not(:has(.loading)) iframe')
    return page.frame_locator("iframe")


def words(locator):
    return re.sub(r"[\s\u2061-\u2064]", "", locator.text_content())


def result(page):
    return words(document(page).locator(".equations.result").first)


def choose(page, job):
    page.locator(".jobs").get_by_text(job, exact=True).click()


def download(page, label):
    page.get_by_text("Download", exact=True).click()
    with page.expect_download() as waiting:
        page.get_by_role("button", name=label).click()
    return waiting.value.suggested_filename, Path(waiting.value.path()).read_bytes()


def test_a_formula_is_differentiated_as_it_is_typed_and_other_jobs_are_a_click_away(visit):
    page = visit()
    page.keyboard.type("x^3 - 3x")
    assert result(page).endswith("=3x2−3")
    assert words(page.locator("#reading math").first).startswith("x3")
    choose(page, "Integrate")
    assert "x44" in result(page)
    page.get_by_label("From").fill("0")
    page.get_by_label("To", exact=True).fill("2")
    assert result(page).endswith("=−2")
    choose(page, "Extrema")
    expect(document(page).locator("main")).to_contain_text(
        re.compile("maximum.*minimum|minimum.*maximum", re.S)
    )
    choose(page, "Taylor")
    page.get_by_label("About for x").fill("1")
    assert "3(x−1)2" in result(page)
    choose(page, "Evaluate")
    page.get_by_label("Value for x").fill("5")
    assert "=110" in words(document(page).locator("main"))


def test_the_variable_values_and_shapes_are_chosen_from_the_names(visit):
    page = visit({"text": "x^2 y^3"})
    page.get_by_label("With respect to y").check()
    assert result(page).endswith("=3x2y2")
    page.get_by_label("Value for x").press_sequentially("10", delay=100)
    page.get_by_label("Value for y").fill("2")
    assert "=1200" in words(document(page).locator("main"))
    page = visit({"text": r"\nabla_w \|Xw - y\|^2"})
    expect(page.locator("#reading")).to_contain_text("The shapes taken are")
    expect(page.get_by_label("Shape for X")).to_have_attribute("placeholder", "n,m")
    page.get_by_label("Shape for X").fill("rows, k")
    expect(page.get_by_label("Shape for w")).to_have_attribute("placeholder", "k")


def test_a_model_is_explained_with_sliders_and_a_lesson_is_expanded(visit):
    page = visit()
    page.get_by_text("Examples", exact=True).click()
    page.get_by_role("link", name="Single neuron").click()
    expect(page.get_by_label("Explain")).to_be_checked()
    readout = document(page).locator(".readout")
    expect(readout).to_contain_text("0.3133")
    document(page).get_by_role("button", name="Take a step").click()
    expect(readout).not_to_contain_text("0.3133")
    address = page.url
    document(page).get_by_role("link", name="The code").click()
    expect(document(page).get_by_role("heading", name="The code")).to_be_in_viewport()
    assert page.url == address
    page.get_by_label("Value for x1").fill("3")
    expect(document(page).locator(".readout")).to_contain_text("0.1269")
    expect(document(page).locator("h1")).not_to_be_in_viewport()  # an edit keeps the reader's place
    page.get_by_label(BOX).fill("# <b>Slope</b>\n```chainrule\ndiff x^3 --at x=2 --as s\n```\nIt is {{ s }}.")
    assert "Itis12." in words(document(page).locator("main"))
    expect(document(page).locator("h1")).to_have_text("<b>Slope</b>")
    expect(page.get_by_label("Expand")).to_be_checked()


def test_a_refusal_is_underlined_over_the_dimmed_result_and_a_click_mends_it(visit):
    page = visit({"text": "x^2"})
    before = result(page)
    page.get_by_label(BOX).fill("𝑥 + 1/2x")
    expect(page.locator("#marks mark")).to_have_text("1/2x")
    expect(page.get_by_role("alert")).to_contain_text("can be read in two ways")
    expect(page.locator("iframe")).to_have_css("opacity", "0.4")
    assert result(page) == before
    page.get_by_role("button", name="(1/2)*x").click()
    expect(page.get_by_label(BOX)).to_have_value("𝑥 + (1/2)*x")
    assert result(page).endswith("=32")
    expect(page.locator("iframe")).to_have_css("opacity", "1")
    expect(page.get_by_role("alert")).to_be_empty()


def test_a_long_text_scrolls_together_with_its_marks(visit):
    page = visit({"text": "".join(f"z{k + 1} = z{k} + 1\n" for k in range(60)) + "L = 1/2z60"})
    expect(page.get_by_role("alert")).to_contain_text("Line 61: ")
    assert page.get_by_label(BOX).evaluate("box => box.scrollHeight <= box.clientHeight")
    page.keyboard.press("Control+Home")
    expect(page.locator("#marks mark")).not_to_be_in_viewport()
    page.keyboard.press("Control+End")
    expect(page.locator("#marks mark")).to_be_in_viewport()


def test_working_gets_a_verdict_beside_each_line(visit):
    page = visit({"text": NEURON})
    choose(page, "Check my working")
    page.get_by_role("button", name="Write working about this model").click()
    page.keyboard.insert_text("dL/dz = y - yhat\n\ndL/dw2 = (y - yhat)*x2\nyhat = 0.7311")
    expect(document(page).locator("main")).to_contain_text("The first wrong line is line 1")
    verdicts = page.locator("#marks > div").evaluate_all("lines => lines.map(line => line.dataset.verdict)")
    assert verdicts == ["wrong", None, "follows", "right"]


def test_a_dropped_table_is_trained_on_and_a_run_can_be_stopped(visit):
    page = visit({"text": "input x, y\nparam a, b\nloss L = (a*x + b - y)^2"})
    document(page)
    dragged = page.evaluate_handle("""() => {
        const dragged = new DataTransfer();
        dragged.items.add(new File(["hours,score\\n0,1\\n1,3\\n2,5\\n4,9\\n"], "rows.csv"));
        return dragged;
    }""")
    page.dispatch_event("body", "drop", {"dataTransfer": dragged})
    page.get_by_label("Columns for x").fill("hours")
    page.get_by_label("Columns for y").fill("score")
    page.reload()
    expect(document(page).locator("main")).to_contain_text("rows.csv")
    assert json.loads(download(page, "Trained parameters")[1])["params"] == pytest.approx({"a": 2, "b": 1})
    page.get_by_text("More options").click()
    page.get_by_label("Optimiser").select_option("adam")
    page.get_by_label("Back end").select_option("numpy")
    page.get_by_label("Batch").fill("1")
    page.get_by_label("Epochs").fill("9000000")
    expect(page.locator("#training")).to_contain_text(re.compile(r"Epoch [\d,]+ of 9,000,000: loss \d"))
    page.get_by_role("button", name="Stop").click()
    stopped = re.search(r"Stoppedafter([\d,]+)", words(document(page).locator("main")))
    saved = json.loads(download(page, "Trained parameters")[1])["about"]
    assert saved["interrupted"] and f"{saved['epochs']:,}" == stopped[1]


def test_downloads(visit):
    pytest.importorskip("typst", reason="the pdf extra is not installed")
    page = visit({"text": "title Square\ninput x = 3\nparam w = 2\nloss L = (w*x)^2"})
    document(page)
    for label, ending, mark in [
        ("Web page", ".html", b"<!doctype html>"),
        ("PDF", ".pdf", b"%PDF"),
        ("LaTeX", ".tex", rb"\documentclass"),
        ("Markdown", ".md", b"# Square"),
        ("Notebook", ".ipynb", b'"cells"'),
        ("NumPy", "_numpy.py", b"import numpy"),
        ("PyTorch", "_torch.py", b"import torch"),
        ("JAX", "_jax.py", b"import jax"),
    ]:
        name, content = download(page, label)
        if name == "square.zip":
            name, content = f"square{ending}", ZipFile(io.BytesIO(content)).read(f"square{ending}")
        assert name == f"square{ending}" and mark in content
    page.get_by_text("Download", exact=True).click()
    page.get_by_label("As a worksheet").check()
    page.keyboard.press("Escape")
    assert ZipFile(io.BytesIO(download(page, "Web page")[1])).namelist() == ["square.html", "square-key.html"]


def test_reload_back_and_a_bookmark_lose_nothing(visit):
    page = visit()
    page.get_by_label(BOX).fill("a x^2 + 5%")
    page.get_by_label(BOX).fill("a x^2")
    page.get_by_label("With respect to a").check()
    derivative = result(page)
    choose(page, "Integrate")
    integral = result(page)
    page.reload()
    assert result(page) == integral != derivative
    bookmarked = visit()
    bookmarked.goto(page.url)
    assert result(bookmarked) == integral
    page.go_back()
    expect(page.get_by_label("Differentiate")).to_be_checked()
    expect(page.get_by_label("With respect to a")).to_be_checked()
    assert result(page) == derivative


def test_the_keyboard_alone_will_do(visit):
    page = visit()
    page.keyboard.type("x^2")
    document(page)
    for key in ("Tab", "ArrowRight"):
        page.keyboard.press(key)
    assert "x33" in result(page)
    for key in ("Shift+Tab", "Shift+Tab", "Enter", "Tab"):
        page.keyboard.press(key)
    with page.expect_download() as waiting:
        page.keyboard.press("Enter")
    assert waiting.value.suggested_filename == "an_integral.html"
    unlabelled = """controls => controls.filter(
        control => !(control.ariaLabel || (control.labels[0] ?? control).textContent.trim()))"""
    assert page.locator("input, select, textarea, button").evaluate_all(unlabelled) == []


@pytest.mark.parametrize(("scheme", "is_dark"), [("light", False), ("dark", True)])
def test_it_fits_a_phone_in_light_and_dark(visit, scheme, is_dark):
    page = visit({"text": NEURON}, 390, color_scheme=scheme)
    document(page)
    page.locator("iframe").evaluate("frame => frame.scrollIntoView()")
    frame = page.locator("iframe").element_handle().content_frame()
    frame.wait_for_function("innerHeight === document.body.offsetHeight")  # the page scrolls, not the frame
    page.get_by_text("More options").click()
    page.get_by_text("Examples", exact=True).click()
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    for root in (page.locator("html"), document(page).locator("html")):
        colour = root.evaluate("root => getComputedStyle(root).backgroundColor")
        assert (int(re.search(r"\d+", colour)[0]) < 128) == is_dark
