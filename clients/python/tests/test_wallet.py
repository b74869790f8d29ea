"""A wallet whose node nobody keeps running. Its ledger is in ETH, so it pays USDC with `exact`."""

import asyncio
import json
import os
import pickle
import re
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import httpx
import httpx2
import pytest
import rig
import upstream

from nitro_rs import AsyncClient, Client, ErrorCode, NodeUnreachable, Refusal, UnconfirmedPayment
from nitro_rs.paying import exact

PRICE = 20_000
SIGNATURE = "payment-signature"


def nitro(folder, *args, check=True):
    ran = subprocess.run(
        [rig.NITRO, *args, "--data-dir", folder], capture_output=True, text=True, check=False
    )
    assert ran.returncode == 0 or not check, ran.stderr
    return ran.stdout.strip()


@dataclass
class Market:
    folder: Path
    address: str
    usdc: str
    site: str
    devnet: dict

    def balance(self):
        """The wallet's USDC, read from the chain."""
        call = {"to": self.usdc, "data": "0x70a08231" + self.address[2:].zfill(64)}
        ask = {"jsonrpc": "2.0", "id": 1, "method": "eth_call", "params": [call, "latest"]}
        url = self.devnet["chain"]["url"].replace("ws", "http")
        return int(httpx2.post(url, json=ask, trust_env=False).json()["result"], 16)

    def is_running(self):
        return (self.folder / "rpc.url").exists()


@pytest.fixture(scope="module")
def market(tmp_path_factory):
    root = tmp_path_factory.mktemp("market")
    net, folder = root / "net", root / "wallet"
    with ExitStack() as stack:

        def spawn(name, *args):
            return stack.enter_context(rig.nitro(root / f"{name}.log", name, *args))

        output = spawn("devnet", "--chain", "anvil", "--data-dir", net)
        rig.until("the devnet", lambda: output() is not None and (net / "devnet.json").exists())
        devnet = json.loads((net / "devnet.json").read_text())
        usdc = devnet["chain"]["tokens"][0]["address"]

        args = ["--json", "--data-dir", net / "bob", "--listen", "127.0.0.1:0"]
        args += ["--upstream", stack.enter_context(rig.server(upstream.answer))]
        output = spawn("paywall", *args, "--price=/eth/*=5wei", "--price=/usdc/*=0.02usdc")
        site = rig.until("the paywall", lambda: re.search(r"http://[\d.:]+", output()))[0]

        args = [rig.NITRO, "wallet", "create", "--data-dir", folder, "--yes", "--no-listen"]
        args += ["--chain-url", devnet["chain"]["url"], "--confirmations", "0"]
        args += ["--hub", devnet["nodes"]["irene"]["multiaddr"], "--deposit", "0.1eth"]
        args += ["--allow-token", usdc, "--stop-when-idle", "2s"]
        stack.callback(nitro, folder, "stop")
        creating = stack.enter_context(subprocess.Popen(args, stdin=subprocess.DEVNULL))
        stack.callback(creating.kill)
        address = rig.until("the key", lambda: nitro(folder, "key", "address", check=False))
        for amount in ("5usdc", "1eth"):
            nitro(net / "alice", "wallet", "send", address, amount)
        assert creating.wait(rig.PATIENCE) == 0
        yield Market(folder, address, usdc, site, devnet)


@pytest.fixture
def nodes(market):
    """Makes the wallet the buyer of `connect` and `paying`."""
    return {"alice": {"dataDir": market.folder}}


@pytest.fixture
def spent(market):
    before = market.balance()
    return lambda: before - market.balance()


@pytest.fixture
def shop(market, serve, monkeypatch):
    """Makes an x402 server without channels. `paid` answers the requests that have a payment."""
    monkeypatch.setattr(exact, "RESEND_PAUSES", [0.001] * len(exact.RESEND_PAUSES))

    def shop(paid=lambda request, _: request.relay(market.site, without=["host"])):
        payments = []

        def answer(request):
            if payment := request.headers.get(SIGNATURE):
                payments.append(payment)
                return paid(request, len(payments))
            with request.forward(market.site, without=["host"]) as unpaid:
                offers = {"payment-required": unpaid.getheader("payment-required")}
            request.reply(status=402, headers=offers)

        return f"{serve(answer)}/usdc/echo", payments

    return shop


def refused(http, url):
    with pytest.raises(Refusal) as caught:
        http.get(url)
    return caught.value.code


@pytest.mark.parametrize("library", [httpx2, httpx], ids=["httpx2", "httpx"])
def test_without_a_channel_the_paywall_is_paid_with_exact(market, paying, spent, library):
    http, transport = paying(PRICE, asset=market.usdc, library=library)
    assert http.post(f"{market.site}/usdc/echo", content=b"hello").json()["body"] == "hello"
    assert spent() == transport.paid == PRICE


def test_if_a_token_may_not_pay_exact_the_error_is_the_channels(market, paying, connect, shop):
    made = connect().call("nitro_createToken", name=os.urandom(4).hex(), scopes=["pay"])
    http, transport = paying(PRICE, asset=market.usdc, node=connect(token=made["secret"]))
    assert refused(http, shop()[0]) == ErrorCode.FORBIDDEN
    assert refused(http, f"{market.site}/usdc/echo") == ErrorCode.NO_LEDGER
    assert transport.paid == 0


@pytest.mark.parametrize(
    ("code", "data"), [(ErrorCode.NO_ROUTE, {"feePaid": "1"}), (ErrorCode.SPENDING_LIMIT, {})]
)
def test_exact_is_not_tried_after_a_fee_or_a_limit(market, paying, connect, serve, code, data):
    methods = []

    def refuse(request):
        methods.append(json.loads(request.body)["method"])
        upstream.reply_json(request, {"error": {"code": code, "message": "no", "data": data}})

    http, _ = paying(PRICE, asset=market.usdc, node=connect(url=serve(refuse), token="unused"))
    assert (refused(http, f"{market.site}/usdc/echo"), methods) == (code, ["nitro_authorize"])


def test_exact_keeps_to_every_limit(market, paying, shop, serve, spent):
    (url, payments), usdc = shop(), market.usdc
    assert refused(paying(PRICE - 1, asset=usdc)[0], url) == ErrorCode.PRICE_TOO_HIGH
    assert refused(paying(PRICE, asset=usdc, payee=usdc)[0], url) == ErrorCode.UNACCEPTABLE_TERMS
    assert paying(PRICE)[0].get(url).status_code == 402
    elsewhere = serve(lambda request: request.reply(status=302, headers={"location": url}))
    http, transport = paying(PRICE, budget=3 * PRICE - 1, asset=usdc)
    assert http.get(elsewhere).status_code == 402
    assert not payments

    with ThreadPoolExecutor(6) as pool:
        errors = [call.exception() for call in [pool.submit(http.get, url) for _ in range(6)]]
    assert [error.code for error in errors if error] == [ErrorCode.PRICE_TOO_HIGH] * 4
    assert spent() == transport.paid == 2 * PRICE


def test_a_lost_answer_never_pays_twice(market, paying, shop, spent):
    def lose_the_first(request, nth):
        if nth > 1:
            return request.relay(market.site, without=["host"])
        with request.forward(market.site, without=["host"]) as answer:
            answer.read()
        request.hang_up()

    url, payments = shop(lose_the_first)
    http, transport = paying(10 * PRICE, asset=market.usdc)
    with pytest.raises(UnconfirmedPayment, match="may have been paid, and was not paid") as caught:
        http.get(url)
    assert payments == [payments[0]] * 2
    assert spent() == transport.paid == pickle.loads(pickle.dumps(caught.value)).amount == PRICE


def test_a_payment_that_did_not_arrive_is_sent_again_as_it_was(market, paying, shop, spent):
    def fail_twice(request, nth):
        if nth == 1:
            return request.hang_up()
        return (
            request.reply(status=503) if nth == 2 else request.relay(market.site, without=["host"])
        )

    url, payments = shop(fail_twice)
    http, transport = paying(10 * PRICE, asset=market.usdc)
    assert http.get(url).status_code == 200
    assert payments == [payments[0]] * 3
    assert spent() == transport.paid == PRICE


@pytest.mark.parametrize(("status", "sends"), [(402, 1), (409, 1), (503, 4), (None, 4)])
def test_no_answer_gets_a_second_signature(market, paying, shop, status, sends):
    def answer(request, _):
        with request.forward(market.site, without=["host", SIGNATURE]) as unpaid:
            offers = {"payment-required": unpaid.getheader("payment-required")}
        return request.reply(status=status, headers=offers) if status else request.hang_up()

    url, payments = shop(answer)
    http, transport = paying(10 * PRICE, asset=market.usdc)
    if sends == 1:
        assert http.get(url).status_code == status
    else:
        with pytest.raises(UnconfirmedPayment):
            http.get(url)
    assert (payments, transport.paid) == ([payments[0]] * sends, PRICE)


@pytest.mark.parametrize("library", [httpx2, httpx], ids=["httpx2", "httpx"])
def test_a_signature_follows_no_redirect_and_the_next_hop_gets_none(market, paying, shop, library):
    moved = {"location": "/usdc/next"}
    url, payments = shop(lambda request, _: request.reply(status=307, headers=moved))
    http, transport = paying(10 * PRICE, asset=market.usdc, library=library)
    response = http.get(url)
    assert (response.status_code, response.url.path) == (402, "/usdc/next")
    assert (len(payments), transport.paid) == (1, PRICE)


def test_programs_that_start_at_once_share_one_node(market):
    nitro(market.folder, "stop")
    program = """if True:
        import sys, httpx2, nitro_rs
        paying = nitro_rs.PayingTransport(nitro_rs.Client(), max_price=5, budget=5)
        print(httpx2.Client(transport=paying).get(sys.argv[1]).status_code)
    """
    command = [sys.executable, "-c", program, f"{market.site}/eth/echo"]
    env = {"NITRO_DATA_DIR": str(market.folder), "NITRO_BIN": rig.NITRO}
    with ThreadPoolExecutor(4) as pool:
        outputs = pool.map(lambda _: subprocess.check_output(command, env=env), range(4))
    assert list(outputs) == [b"200\n"] * 4


def test_a_client_outlasts_an_idle_stop_and_a_kill(market, paying, portal, connect):
    # A connection that is kept open would count as use.
    kind = httpx2.AsyncHTTPTransport if portal else httpx2.HTTPTransport
    node = connect(transport=kind(limits=httpx2.Limits(max_keepalive_connections=0)))
    http, url = paying(5, node=node)[0], f"{market.site}/eth/echo"
    assert http.get(url).status_code == 200
    rig.until("the idle stop", lambda: not market.is_running())
    assert http.get(url).status_code == 200

    os.kill(int((market.folder / "node.pid").read_text()), signal.SIGKILL)
    assert node.info().address == market.address
    assert http.get(url).status_code == 200


def test_a_killed_nodes_url_gets_no_token(market, connect, serve):
    node, requests = connect(), []
    node.info()
    nitro(market.folder, "stop")
    (market.folder / "rpc.url").write_text(serve(lambda request: requests.append(request.reply())))
    assert node.info().address == market.address
    assert not requests


def test_tasks_share_one_start_and_the_loop_runs_meanwhile(market, tmp_path, monkeypatch):
    # This `nitro` goes on only once the event loop has opened the gate.
    gate, starts, gated = tmp_path / "gate", tmp_path / "starts", tmp_path / "nitro"
    os.mkfifo(gate)
    gated.write_text(f'#!/bin/sh\necho >>"{starts}"\nread _ <"{gate}"\nexec "{rig.NITRO}" "$@"\n')
    gated.chmod(0o755)
    monkeypatch.setenv("NITRO_BIN", str(gated))

    async def main():
        async with AsyncClient(data_dir=market.folder) as node:
            first, *others = [asyncio.create_task(node.info()) for _ in range(10)]
            await asyncio.to_thread(rig.until, "the start", starts.exists)
            first.cancel()
            gate.write_text("\n")
            return {info.address for info in await asyncio.gather(*others)}

    assert asyncio.run(main()) == {market.address}
    assert starts.read_text() == "\n"


def test_a_url_starts_nothing(market, connect):
    connect().info()
    url = (market.folder / "rpc.url").read_text().strip()
    nitro(market.folder, "stop")
    with pytest.raises(NodeUnreachable):
        connect(url=url).info()
    assert not market.is_running()


def test_a_node_that_cannot_start_says_why(tmp_path, monkeypatch):
    (tmp_path / "nitro.toml").write_text("no-such-setting = 1")
    with Client(data_dir=tmp_path) as node:
        with pytest.raises(NodeUnreachable, match=r"(?s)did not start: .*no-such-") as caught:
            node.info()
        assert not caught.value.was_sent
        monkeypatch.setenv("NITRO_BIN", "")
        monkeypatch.setenv("PATH", str(tmp_path))
        with pytest.raises(NodeUnreachable, match="neither on the PATH nor in NITRO_BIN"):
            node.info()
