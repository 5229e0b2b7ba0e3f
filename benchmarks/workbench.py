"""The workbench in Chromium, from a keystroke to the page: `python benchmarks/workbench.py`."""

import shutil
import statistics
import subprocess
import sys
import time
from itertools import count
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

import psutil
from playwright.sync_api import sync_playwright
from timing import duration, report

from chainrule.examples import bundled

ROUNDS, EDITS = 5, 1000
FORMULAS = ["x^{} sin x", r"\frac{{{}}}{{1 + e^{{-x}}}}", "ln(x^2 + {}) / x", r"\nabla_w {} \|Xw - y\|^2"]
NEURON = bundled("neuron").read_text(encoding="utf-8").replace("2.0", "{}")
# Types each text in turn. Gives the seconds from the last one to its reading, and to its loaded document.
EDIT = """async ([texts, gap]) => {
  const box = document.querySelector("#text");
  for (const text of texts) {
    await new Promise(done => setTimeout(done, gap));
    box.value = text;
    box.dispatchEvent(new Event("input", { bubbles: true }));
  }
  const start = performance.now(), since = () => (performance.now() - start) / 1000;
  const change = (selector, isIt) => new Promise(done => {
    const watcher = new MutationObserver(all => all.some(isIt) && (watcher.disconnect(), done(since())));
    watcher.observe(document.querySelector(selector), { childList: true, subtree: true, attributes: true });
  });
  return Promise.all([
    change("#reading", ({ addedNodes }) => addedNodes.length),
    change("#result", ({ target }) => target.tagName === "IFRAME" && !target.className),
  ]);
}"""
numbers = count(2)  # no text comes twice, so no cache holds an answer


def timed(page, templates, keystrokes=1):
    """With several keystrokes, each one cancels the work on the one before."""
    rounds = [
        page.evaluate(EDIT, [[template.format(next(numbers)) for _ in range(keystrokes)], 150])
        for _ in range(ROUNDS)
        for template in templates
    ]
    return [statistics.median(seconds) for seconds in zip(*rounds, strict=True)]


def megabytes(server):
    """Of the server and all its workers, with each shared page counted once."""
    processes = [server, *server.children(recursive=True)]
    return sum(getattr(usage := each.memory_full_info(), "pss", usage.uss) for each in processes) / 1e6


def speed(page):
    for work, templates, keystrokes, most in (
        ("a derivative's working", FORMULAS, 1, 0.5),
        ("a derivative's working, after a run of keystrokes", FORMULAS, 4, 0.5),
        ("the neuron's page", [NEURON], 1, 1.0),
        ("the neuron's page, after a run of keystrokes", [NEURON], 4, 1.0),
    ):
        reading, document = timed(page, templates, keystrokes)
        report(f"Keystroke to {work}", duration(document), f"at most {duration(most)}", document <= most)
        report("Its typeset reading", duration(reading), "at most 100 ms", reading <= 0.1)


def memory(address, server):
    sizes, templates, fetch = [], [*FORMULAS, NEURON], build_opener(ProxyHandler({})).open
    for edit in range(EDITS):
        form = urlencode({"text": templates[edit % len(templates)].format(next(numbers))})
        assert b'{"document"' in fetch(f"{address}answer", form.encode()).read()
        sizes += [megabytes(server)] if edit % 10 == 0 else []
    fifth = len(sizes) // 5
    first, last = max(sizes[:fifth]), max(sizes[-fifth:])
    measured = f"{first:.0f} MB in the first fifth, {last:.0f} MB in the last"
    report(f"The server's peak memory over {EDITS:,} edits", measured, "within 10%", last <= 1.1 * first)


if __name__ == "__main__":
    started = time.perf_counter()
    command = [sys.executable, "-m", "chainrule", "serve", "--port", "0", "--no-browser"]
    server = psutil.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)
    try:
        with sync_playwright() as driver:
            program = shutil.which("chromium") or shutil.which("chromium-browser")
            browser = driver.chromium.launch(
                executable_path=program, args=["--disable-background-networking"]
            )
            page = browser.new_page()
            page.goto(address := server.stdout.readline().split()[-1])
            page.evaluate(EDIT, [["x^2"], 0])
            print(f"| Start to the first document | {duration(time.perf_counter() - started)} | | |")
            speed(page)
        memory(address, server)
    finally:
        server.terminate()
