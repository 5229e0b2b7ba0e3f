"""Importing this does a few jobs, so that each worker forked afterwards starts with all that they loaded."""

import gc
import signal
from urllib.parse import urlencode

from chainrule.examples import bundled
from chainrule.process import set_up_own_process


def _warm_up() -> None:
    from chainrule.workbench.answers import Answerer

    for fields in (
        {"text": "x^2 sin x", "value:x": "1"},
        {"text": r"\nabla_w \|Xw - y\|^2"},
        {"text": bundled("neuron").read_text(encoding="utf-8")},
    ):
        Answerer(lambda message: None, lambda: False).answer(urlencode(fields))


signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the server's to handle
set_up_own_process()
_warm_up()
gc.collect()
gc.freeze()  # or a collection in a worker would copy every page that it shares
