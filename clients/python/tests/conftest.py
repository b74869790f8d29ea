import inspect
import json
import re
from contextlib import ExitStack
from functools import partial

import httpx
import httpx2
import pytest
import rig
import upstream
from anyio.from_thread import start_blocking_portal

import nitro_rs
from nitro_rs.httpx import Adapter


def pytest_collection_modifyitems(items):
    # A seller's first close ends only 10 s after its start, so the tests that need none go first.
    items.sort(key=lambda item: "earned" in item.fixturenames)


@pytest.fixture(scope="session")
def nodes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("devnet")
    manifest = folder / "net/devnet.json"
    with rig.nitro(folder / "log", "devnet", "--data-dir", manifest.parent) as output:
        rig.until("the devnet", lambda: output() is not None and manifest.exists())
        yield json.loads(manifest.read_text())["nodes"]


@pytest.fixture(scope="session")
def site(nodes, tmp_path_factory):
    """The URL of bob's paywall."""
    with rig.server(upstream.answer) as url:
        args = ["paywall", "--json", "--data-dir", nodes["bob"]["dataDir"], "--upstream", url]
        args += ["--listen", "127.0.0.1:0", "--realm", "127.0.0.1", "--realm", "shop.test"]
        args += [f"--price={price}" for price in upstream.PRICES]
        with rig.nitro(tmp_path_factory.mktemp("paywall") / "log", *args) as output:
            yield rig.until("the paywall", lambda: re.search(r"http://[\d.:]+", output()))[0]


@pytest.fixture(scope="session")
def alice(nodes):
    with nitro_rs.Client(data_dir=nodes["alice"]["dataDir"]) as client:
        yield client


@pytest.fixture(scope="session")
def bob(nodes):
    with nitro_rs.Client(data_dir=nodes["bob"]["dataDir"]) as client:
        yield client


@pytest.fixture
def earned(alice, bob):
    """Closes every channel, which returns all credit, and gives what bob has gained so far."""

    def settled():
        for channel in bob.channels("Open"):
            bob.close_channel(channel.channel_id)
        ended = ("Complete", "Failed")
        rig.until("the closes", lambda: all(c.status in ended for c in alice.channels()))
        return bob.balance().assets[0].spendable

    before = settled()
    return lambda: settled() - before


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def serve(stack):
    return lambda answer: stack.enter_context(rig.server(answer))


class Awaited:
    """An async object whose methods run on an event loop in another thread, and block here."""

    def __init__(self, portal, target):
        self.portal, self.target = portal, target

    def __getattr__(self, name):
        method = getattr(self.target, name)
        if not inspect.iscoroutinefunction(method):
            return method
        return lambda *args, **kwargs: self.portal.call(partial(method, *args, **kwargs))


@pytest.fixture(params=["sync", "async"])
def portal(request):
    if request.param == "sync":
        yield None
    else:
        with start_blocking_portal() as portal:
            yield portal


@pytest.fixture
def connect(portal, nodes):
    """Makes a client of either kind, for alice unless the options say otherwise."""
    with ExitStack() as stack:

        def connect(**options):
            options = {"data_dir": nodes["alice"]["dataDir"], **options}
            if not portal:
                return stack.enter_context(nitro_rs.Client(**options))
            client = Awaited(portal, nitro_rs.AsyncClient(**options))
            stack.callback(client.aclose)
            return client

        yield connect


@pytest.fixture
def paying(portal, connect):
    """Makes an HTTP client of either kind that pays as alice, and gives its transport too."""
    with ExitStack() as stack:

        def paying(max_price, budget=10**12, node=None, library=httpx2, **options):
            node = node or connect()
            options = {"max_price": max_price, "budget": budget, **options}
            if portal:
                transport = nitro_rs.AsyncPayingTransport(node.target, **options)
            else:
                transport = nitro_rs.PayingTransport(node, **options)
            fitted = Adapter(transport) if library is httpx else transport
            settings = {"transport": fitted, "follow_redirects": True, "timeout": rig.PATIENCE}
            if not portal:
                return stack.enter_context(library.Client(**settings)), transport
            http = Awaited(portal, library.AsyncClient(**settings))
            stack.callback(http.aclose)
            return http, transport

        yield paying
