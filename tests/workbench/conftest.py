import json
import re
import subprocess
import sys
from http.client import HTTPConnection
from urllib.parse import urlencode, urlsplit

import pytest

from chainrule.workbench.answers import Answerer


@pytest.fixture
def ask():
    """Answers a form in this process, and gives all its messages as one dict."""

    def answered(text, table=None, **fields):
        messages = {}
        Answerer(messages.update, lambda: False).answer(
            urlencode({"text": text, **fields}, doseq=True), table
        )
        return messages

    return answered


class Client:
    def __init__(self, address):
        self.address, self.port = address, urlsplit(address).port

    def open(self, method, path, body=None, **headers):
        connection = HTTPConnection("127.0.0.1", self.port, timeout=120)
        connection.request(method, path, body, headers)
        return connection.getresponse()

    def start(self, text, identity="", **fields):
        return self.open("POST", f"/answer?id={identity}", urlencode({"text": text, **fields}))

    @staticmethod
    def rest(response):
        return {kind: content for line in response for kind, content in json.loads(line).items()}

    def ask(self, text, **fields):
        return self.rest(self.start(text, **fields))


@pytest.fixture(scope="session")
def client_of():
    return Client


@pytest.fixture(scope="session")
def served(tmp_path_factory):
    """The command as a user runs it, in a folder with files that it must leave alone."""
    folder = tmp_path_factory.mktemp("served")
    (folder / "secret.csv").write_text("x,y\n1,2\n2,4\n3,7\n")
    (folder / "random.py").write_text("raise SystemExit('a file of the current folder was imported')")
    command = [sys.executable, "-P", "-m", "chainrule", "serve", "--port", "0", "--no-browser"]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield Client(re.search(r"http://127\.0\.0\.1:\d+/", process.stdout.readline())[0])
        finally:
            process.terminate()
    assert process.returncode == 0
