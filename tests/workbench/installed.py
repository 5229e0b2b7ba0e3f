"""Run by an installed chainrule's Python: the workbench has its templates, and needs no extra."""

import subprocess
import sys
from urllib.request import ProxyHandler, build_opener

command = [sys.executable, "-m", "chainrule", "serve", "--port", "0", "--no-browser"]
with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
    try:
        address, fetch = server.stdout.readline().split()[-1], build_opener(ProxyHandler({})).open
        assert b"Check my working" in fetch(address).read()
        assert b"A derivative" in fetch(f"{address}answer", b"text=x^2").read()
    finally:
        server.terminate()
