"""Finding the node."""

import pytest

from nitro_rs import Client, NodeNotFound


@pytest.fixture(autouse=True)
def home(monkeypatch, tmp_path):
    for name in ("NITRO_RPC_URL", "NITRO_TOKEN", "NITRO_DATA_DIR"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    return tmp_path


def test_the_node_is_found_in_the_order_of_the_command_line(nodes, home, monkeypatch):
    def found(*args, **options):
        with Client(*args, **options) as node:
            address = node.info().address
        return next(name for name in nodes if nodes[name]["address"] == address)

    (home / ".nitro").symlink_to(nodes["alice"]["dataDir"])
    assert found() == "alice"
    monkeypatch.setenv("NITRO_DATA_DIR", nodes["bob"]["dataDir"])
    assert found() == "bob"
    monkeypatch.setenv("NITRO_RPC_URL", nodes["irene"]["rpc"])
    monkeypatch.setenv("NITRO_TOKEN", nodes["irene"]["token"] + "\n")
    assert found() == "irene"
    assert found(data_dir=nodes["alice"]["dataDir"]) == "alice"
    assert found(nodes["bob"]["rpc"], nodes["bob"]["token"]) == "bob"


def test_the_default_nodes_token_goes_to_no_other_url(nodes, home):
    (home / ".nitro").symlink_to(nodes["alice"]["dataDir"])
    with pytest.raises(NodeNotFound, match="needs a token"):
        Client(nodes["bob"]["rpc"])


@pytest.mark.parametrize(
    ("args", "problem"),
    [
        ([], "no node is running"),
        (["127.0.0.1:1", "secret"], "URL"),
        (["ws://127.0.0.1:port", "secret"], "URL"),
        (["ws://127.0.0.1:1", "secret\r\nhost: a"], "token"),
        ([None, ""], "empty"),
    ],
)
def test_what_names_no_node_is_refused(args, problem):
    with pytest.raises(NodeNotFound, match=problem) as caught:
        Client(*args)
    assert "secret" not in str(caught.value)
