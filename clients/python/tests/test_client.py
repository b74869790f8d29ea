"""The calls to a node."""

import json
import os
import pickle
import socket
from datetime import datetime, timezone

import pytest
import rig

from nitro_rs import Client, ErrorCode, NodeUnreachable, ObjectiveError, Paid, Refusal
from nitro_rs.rpc.methods import KEYED, READ_ONLY

NO_CHANNEL = "0x" + "11" * 32


def test_a_channel_is_opened_paid_exactly_and_closed(connect, nodes, earned):
    node, amount = connect(), 2**60 + 1
    assert node.info().address == nodes["alice"]["address"]
    before = node.balance().assets[0].spendable
    assert node.ledgers("Open")[0].my_balance == before

    channel = node.open_channel(nodes["bob"]["address"], amount + 2)
    assert (channel.status, channel.intermediaries) == ("Open", [nodes["irene"]["address"]])
    assert abs(datetime.now(timezone.utc) - channel.created_at).total_seconds() < 600
    assert node.pay(channel.channel_id, amount, wait_for_payee=True) == Paid(amount, 2)
    assert [c.channel_id for c in node.channels("Open")] == [channel.channel_id]
    assert node.call("nitro_getPaymentChannel", channelId=channel.channel_id)["remaining"] == "2"

    assert node.close_channel(channel.channel_id).status == "Complete"
    assert (earned(), before - node.balance().assets[0].spendable) == (amount, amount)


def test_a_list_has_all_its_pages(alice, nodes, earned, serve):
    opened = [alice.open_channel(nodes["bob"]["address"], 9).channel_id for _ in range(3)]

    def one_to_a_page(request):
        call = json.loads(request.body)
        request.body = json.dumps({**call, "params": {**call["params"], "limit": 1}}).encode()
        request.relay(nodes["alice"]["rpc"], without=["content-length"])

    with Client(serve(one_to_a_page), nodes["alice"]["token"]) as node:
        assert [channel.channel_id for channel in node.channels("Open")] == opened


def test_a_refusal_has_the_nodes_code_and_data(connect, nodes):
    node = connect()
    for amount in (1e18, 5.0, -1, True, 2**256, "five"):
        with pytest.raises(Refusal) as caught:
            node.pay(NO_CHANNEL, amount)
        refusal = pickle.loads(pickle.dumps(caught.value))
        assert (refusal.code, refusal.data["field"]) == (ErrorCode.INVALID_PARAMS, "amount")
        assert "amount" in str(refusal)
    for code, call in [
        (ErrorCode.UNKNOWN_CHANNEL, lambda: node.channel(NO_CHANNEL)),
        (ErrorCode.UNKNOWN_METHOD, lambda: node.call("nitro_nothing")),
        (ErrorCode.UNAUTHORIZED, connect(token="wrong").info),
    ]:
        with pytest.raises(Refusal) as caught:
            call()
        assert caught.value.code == code


def test_an_open_that_fails_says_why(alice, nodes):
    with pytest.raises(ObjectiveError) as caught:
        alice.open_channel(
            "0x" + "22" * 20, 5, timeout=0, intermediaries=[nodes["irene"]["address"]]
        )
    objective = caught.value.objective
    with pytest.raises(ObjectiveError, match="Failed") as caught:
        alice.wait(objective.objective_id)
    assert caught.value.objective.reason


def test_a_call_whose_answer_is_lost_pays_once(connect, alice, nodes, earned, serve):
    channel = alice.open_channel(nodes["bob"]["address"], 100).channel_id
    losses = [True, True, False, True]

    def lossy(request):
        if not losses.pop(0):
            return request.relay(nodes["alice"]["rpc"])
        with request.forward(nodes["alice"]["rpc"]):
            request.hang_up()

    url = serve(lossy)
    assert connect(url=url).pay(channel, 5) == Paid(5, 95)
    with pytest.raises(NodeUnreachable) as caught:
        connect(url=url, retry_for=0).pay(channel, 7)
    assert caught.value.was_sent and alice.channel(channel).paid == 12
    assert alice.pay(channel, 7, idempotency_key=caught.value.idempotency_key) == Paid(12, 88)
    alice.pay(channel, 1, wait_for_payee=True)
    assert earned() == 13


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_process_does_not_repeat_its_parents_keys(nodes, alice, earned):
    channel = alice.open_channel(nodes["bob"]["address"], 100).channel_id
    with Client(data_dir=nodes["alice"]["dataDir"]) as node:
        if (child := os.fork()) == 0:
            try:
                node.pay(channel, 5)
            finally:
                os._exit(0)
        os.waitpid(child, 0)
        assert node.pay(channel, 5).paid == 10


def test_a_node_that_was_never_reached_fails_at_once(connect):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        node = connect(url=f"ws://127.0.0.1:{unused.getsockname()[1]}", retry_for=10**6)
        with pytest.raises(NodeUnreachable) as caught:
            node.pay(NO_CHANNEL, 1)
    assert not caught.value.was_sent


def test_only_what_the_node_calls_repeatable_is_repeated():
    methods = json.loads((rig.ROOT / "rpc/openrpc.json").read_text())["methods"]
    keyed = {m["name"] for m in methods if "idempotencyKey" in json.dumps(m["params"])}
    repeatable = {m["name"] for m in methods if m["x-repeatable"]}
    assert KEYED == keyed
    assert READ_ONLY == repeatable - keyed - {"nitro_subscribe", "nitro_unsubscribe"}
