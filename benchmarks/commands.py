"""Every command as a whole process, against a script that imports SymPy: `python benchmarks/commands.py`."""

import compileall
import sys
import tempfile
from pathlib import Path

from timing import duration, process, race, report

import chainrule

SCRIPT = "import sympy; x = sympy.Symbol('x'); print(sympy.diff(x**2*sympy.sin(x), x))"
# Each command, and the most that it may take in units of the script.
COMMANDS = [
    (["diff", "x^2 sin x"], 2),
    (["explain", "neuron", "-o", "FOLDER/neuron.html"], 6),
    (["eval", "1/(1 + e^-x)", "--at", "x=2"], 3),
    (["diff", r"\nabla_w (y - Xw)^T (y - Xw)"], 3),
    (["diff", "x e^(-x^2 - y^2)", "--wrt", "x,y", "--wrt", "x,y", "--at", "x=1,y=1/2"], 3),
    (["diff", r"\sum_{n=1}^N \ln \mathcal{N}(y_n \mid \mu, \sigma^2)", "--wrt", "sigma^2"], 3),
    (["diff", "x^3 + y^3 = 6xy", "--at", "x=3,y=3"], 3),
    (["taylor", "log(1 + e^x)", "--order", "4", "--at", "x=1"], 3),
    (["integrate", "x e^x"], 3),
    (["extrema", "x^3 - 3x + y^2"], 3),
    (["extrema", "prod(normal_pdf(y[i], mu, sigma), i)", "--wrt", "mu,sigma"], 3),
    (["extrema", "norm(X w - y)^2 + lambda*norm(w)^2", "--wrt", "w", "--assume", "lambda > 0"], 3),
    (["grad", "neuron"], None),
    (["grad", "transformer"], None),
    (["code", "transformer"], None),
    (["train", "xor"], None),
    (["check", "d/dx x^2 = 2x"], None),
]

if __name__ == "__main__":
    compileall.compile_dir(Path(chainrule.__file__).parent, quiet=1)
    program = Path(sys.executable).with_name("chainrule")
    with tempfile.TemporaryDirectory() as folder:
        contenders = {
            place: process(program, *[word.replace("FOLDER", folder) for word in words])
            for place, (words, _) in enumerate(COMMANDS)
        }
        times = race({"script": process(sys.executable, "-c", SCRIPT), **contenders}, rounds=5)
    for place, (words, most) in enumerate(COMMANDS):
        ratio = times[place] / times["script"]
        measured = f"{duration(times[place])}, {ratio:.2f}× the script"
        work = f"`{words[0]} {words[1]}`"
        if most:
            report(work, measured, f"at most {most}×", ratio <= most)
        else:
            print(f"| {work} | {measured} | | |")
