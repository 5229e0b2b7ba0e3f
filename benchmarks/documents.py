"""How long documents take to build, how large they are, and how fast a live page answers."""

import resource
import shutil
import sys
import tempfile
from pathlib import Path

from timing import duration, once, process, report

from chainrule.lessons.gallery import gallery_files

# Each move is timed through to the new layout.
SLIDE = """async () => {
  const slider = document.querySelector('input[type=range]'), times = [];
  for (let k = 0; k < 41; k++) {
    await new Promise(done => requestAnimationFrame(() => setTimeout(done)));
    const start = performance.now();
    slider.value = 0.37 * k - Math.floor(0.37 * k);
    slider.dispatchEvent(new Event('input'));
    document.body.offsetHeight;
    times.push(performance.now() - start);
  }
  return times.sort((a, b) => a - b)[20] / 1000;
}"""


def network(inputs=20, hidden=46):
    """One hidden layer, written out in scalars: just over 1,000 parameters."""
    lines = [
        "input y = 1, " + ", ".join(f"x{i} = {i / 20 - 0.4:.2f}" for i in range(inputs)),
        "param c = 0.1",
    ]
    for j in range(hidden):
        weights = ", ".join(f"w_{j}_{i} = {(i * 7 + j * 3) % 11 / 20 - 0.25:.2f}" for i in range(inputs))
        total = " + ".join(f"w_{j}_{i}*x{i}" for i in range(inputs))
        lines += [f"param {weights}, b{j} = 0.1, v{j} = {j % 5 / 10 - 0.2:.1f}"]
        lines += [f"z{j} = {total} + b{j}", f"h{j} = tanh(z{j})"]
    lines.append("p = sigmoid(" + " + ".join(f"v{j}*h{j}" for j in range(hidden)) + " + c)")
    return "\n".join([*lines, "loss L = -(y*ln(p) + (1 - y)*ln(1 - p))"])


def large_model():
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "large.eq").write_text(network())
        command = (
            sys.executable,
            "-m",
            "chainrule",
            "explain",
            f"{folder}/large.eq",
            "-o",
            f"{folder}/large.html",
        )
        seconds = once(process(*command))
    megabytes = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / (
        2**20 if sys.platform == "darwin" else 2**10
    )
    measured = f"{duration(seconds)}, {megabytes:.0f} MB"
    report(
        "Document of a 1,013-parameter scalar model",
        measured,
        "under 10 s and 500 MB",
        seconds < 10 and megabytes < 500,
    )


def commands():
    for what, most, arguments in (
        ("The GPT block's document", 5, ("transformer", "-o", "gpt.html")),
        (
            "30 variants of the neuron as PDF, with their keys",
            15,
            ("neuron", "--variants", "30", "-o", "q.pdf"),
        ),
    ):
        with tempfile.TemporaryDirectory() as folder:
            *options, file = arguments
            seconds = once(
                process(sys.executable, "-m", "chainrule", "explain", *options, f"{folder}/{file}")
            )
        report(what, duration(seconds), f"under {most} s", seconds < most)


def sliders(pages):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as driver:
        browser = driver.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-background-networking"]
        )
        page = browser.new_page(offline=True)
        for name in ("neuron", "cake", "attention", "rnn"):
            page.set_content(pages[Path(f"{name}.html")].decode())
            page.evaluate("document.fonts.ready.then(() => 0)")
            seconds = page.evaluate(SLIDE)
            report(
                f"A slider's update, with layout: {name}", duration(seconds), "under 16 ms", seconds < 0.016
            )


def main():
    large_model()
    commands()
    pages = {}
    seconds = once(lambda: pages.update(gallery_files(Path(), (".html",))))
    report(f"The gallery's {len(pages)} web pages", duration(seconds), "under 60 s", seconds < 60)
    for name, most in (("neuron", 400), ("transformer", 3000)):
        size = len(pages[Path(f"{name}.html")]) / 1000
        report(f"Size of {name}.html", f"{size:.0f} KB", f"under {most:,} KB", size < most)
    sliders(pages)


if __name__ == "__main__":
    main()
