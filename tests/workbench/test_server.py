"""The server and its workers: whom it answers, its limits, and work that is given up."""

import json
import socket
import time
from dataclasses import replace
from threading import Thread

import psutil
import pytest

from chainrule.cli.main import main
from chainrule.examples import bundled
from chainrule.workbench.limits import Limits
from chainrule.workbench.server import Workbench

XOR = bundled("xor").read_text()
ENDLESS = {"job": "train", "epochs": "9000000", "batch": "1", "backend": "numpy"}  # an hour's work


@pytest.fixture
def start(client_of):
    """A server in this process, whose workers a test can see."""
    servers = []

    def started(**limits):
        servers.append(server := Workbench(0, Limits(**limits)))
        Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        return server, client_of(server.address)

    yield started
    for server in servers:
        server.shutdown()
        server.server_close()


def until(condition):
    end = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < end
        time.sleep(0.01)


def training(server, client, identity="run"):
    """A run that is under way, and its process."""
    response = client.start(XOR, identity, **ENDLESS)
    assert any("progress" in json.loads(line) for line in response)
    (worker,) = server.workers._busy
    return response, worker.process


def test_it_listens_on_loopback_only(start):
    server, _ = start()
    assert server.socket.getsockname()[0] == "127.0.0.1"


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 200),
        ({"Host": "localhost:PORT", "Origin": "http://localhost:PORT"}, 200),
        ({"Host": "other.example:PORT"}, 403),
        ({"Host": "other.example:PORT", "Origin": "http://other.example:PORT"}, 403),
        ({"Host": "127.0.0.1:1"}, 403),
        ({"Host": ""}, 403),
        ({"Origin": "http://other.example"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_another_host_or_origin_is_refused(served, headers, status):
    headers = {name: value.replace("PORT", str(served.port)) for name, value in headers.items()}
    for method, path in (("GET", "/"), ("POST", "/stop")):
        assert served.open(method, path, **headers).status == status


def test_it_serves_no_file(served):
    assert {served.open("GET", path).status for path in ("/secret.csv", "/../secret.csv")} == {404}
    model = "input x, y\nparam a\nloss L = (a*x - y)^2\n"
    assert "reads no file" in served.ask(model + 'data "secret.csv"', job="train")["refusal"]["cause"]
    assert "no longer has" in served.ask(model, job="train", table="./secret.csv")["refusal"]["cause"]


def test_input_is_not_run(served, tmp_path):
    program = f"__import__('pathlib').Path('{tmp_path}/ran').touch()"
    for fields in ({}, {"job": "integrate"}, {"job": "extrema"}, {"job": "train"}):
        assert "refusal" in served.ask(program, **fields)
    assert "refusal" in served.ask("x", **{"value:x": program})
    assert "document" in served.ask(f'title """; {program} #\n' + XOR.partition("\n")[2], job="train")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("path", "size"), [("/answer", 1_000_001), ("/table?name=a.csv", 50_000_001)])
def test_a_large_request_is_refused_before_its_body_comes(served, path, size):
    response = served.open("POST", path, **{"Content-Length": str(size)})
    assert response.status == 413 and "limit of" in served.rest(response)["refusal"]["cause"]


def test_a_large_request_that_is_sent_whole_still_gets_its_refusal(served):
    assert "limit of 1 MB" in served.ask("x+" * 1_000_000)["refusal"]["cause"]


def test_tables_stay_in_the_servers_folder_and_the_oldest_goes(start):
    server, client = start(tables=2)

    def dropped(name):
        return client.rest(client.open("POST", f"/table?name={name}", b"x,y\n1,2\n"))

    first = server.tables.find(dropped("../../a.csv")["table"])
    assert first.name == ".._.._a.csv" and first.read_bytes() == b"x,y\n1,2\n"
    assert "not a table" in dropped("matplotlibrc")["refusal"]["cause"]
    dropped("b.csv")
    last = server.tables.find(dropped("c.csv")["table"])
    assert last.exists() and not first.exists()
    server.tables.close()
    assert not last.exists()


def test_a_port_in_use_gets_a_clear_message(capsys, monkeypatch):
    monkeypatch.setenv("PYTHONSAFEPATH", "")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert main(["serve", "--port", str(port), "--no-browser"]) == 2
    assert f"Port {port} is in use" in capsys.readouterr().err
    assert main(["serve", "--port", "70000"]) == 2


def test_hanging_up_ends_the_work(start):
    server, client = start()
    response, process = training(server, client)
    response.close()
    until(lambda: not psutil.pid_exists(process.pid))
    assert "document" in client.ask("x^2")


def test_a_worker_that_dies_is_replaced(start):
    server, client = start()
    response, process = training(server, client)
    process.kill()
    assert "died" in client.rest(response)["refusal"]["cause"]
    assert "document" in client.ask("x^2")
    for worker in list(server.workers._idle):
        worker.process.kill()
        until(lambda worker=worker: not psutil.pid_exists(worker.process.pid))
    assert "document" in client.ask("x^3")


@pytest.mark.parametrize(
    ("limit", "words"), [({"seconds": 0}, "longer"), ({"memory_bytes": 1}, "more memory")]
)
def test_work_past_a_limit_is_ended(start, limit, words):
    server, client = start(**limit)
    assert words in client.ask(XOR, **ENDLESS)["refusal"]["cause"]
    server.workers.limits = Limits()
    assert "document" in client.ask("x^2")


def test_training_past_its_limit_keeps_what_was_learned(start):
    server, client = start()
    server.workers.limits = replace(server.limits, training_seconds=0)
    assert "What was learned so far is kept" in client.ask(XOR, **ENDLESS)["document"]


def test_a_worker_is_retired_with_its_caches(start):
    server, client = start(jobs_of_a_worker=2)
    workers = []
    for power in range(3):
        assert "document" in client.ask(f"x^{power} y", wrt="y")
        until(lambda: not server.workers._busy)
        workers.append(server.workers._idle[-1].process.pid)
    assert workers[0] == workers[1] != workers[2]
    until(lambda: not psutil.pid_exists(workers[0]))


def test_it_works_where_processes_cannot_be_forked(start, monkeypatch):
    monkeypatch.setattr("multiprocessing.get_all_start_methods", lambda: ["spawn"])
    _, client = start()
    assert "document" in client.ask("x^2")
