"""Opens a payment channel, pays through it, and follows it until it has closed.

Usage: NITRO_RPC_URL=ws://127.0.0.1:4005 NITRO_TOKEN=... python pay.py PAYEE AMOUNT_IN_WEI
"""

import itertools
import json
import os
import sys
import uuid
from collections import deque
from typing import Any

from websockets.exceptions import WebSocketException
from websockets.sync.client import ClientConnection, connect


class NitroError(Exception):
    """The node refused a call, or a channel did not open."""


class Node:
    def __init__(self, socket: ClientConnection) -> None:
        self.socket = socket
        self.ids = itertools.count(1)
        self.events: deque[dict[str, Any]] = deque()

    def call(self, method: str, **params: object) -> Any:
        request = {"jsonrpc": "2.0", "id": next(self.ids), "method": method, "params": params}
        self.socket.send(json.dumps(request))
        while "id" not in (message := json.loads(self.socket.recv())):
            self.events.append(message["params"]["result"])
        if error := message.get("error"):
            raise NitroError(f"{error['message']} (code {error['code']})")
        return message["result"]

    def next_event(self) -> dict[str, Any]:
        if not self.events:
            self.events.append(json.loads(self.socket.recv())["params"]["result"])
        return self.events.popleft()


def pay(node: Node, payee: str, amount: int) -> None:
    # With no intermediaries given, the node finds a route. It reads integers of any size exactly.
    started = node.call("nitro_createPaymentChannel", payee=payee, amount=amount)
    channel = started["channelId"]
    opening = node.call("nitro_waitObjective", objectiveId=started["objectiveId"])
    if opening["status"] != "Completed":
        raise NitroError(f"{channel} is not open: {opening['reason'] or opening['waitingFor']!r}")

    node.call("nitro_subscribe", channelId=channel)
    # After a lost connection, repeat the call with the same key, and it pays once.
    key = str(uuid.uuid4())
    node.call("nitro_pay", channelId=channel, amount=amount, waitForPayee=True, idempotencyKey=key)
    node.call("nitro_closePaymentChannel", channelId=channel)

    while (event := node.next_event())["type"] not in ("shutdown", "error"):
        if event["type"] == "paymentChannel":
            print(f"{event['data']['status']}: {event['data']['paid']} wei paid")
            if event["data"]["status"] == "Complete":
                return
    raise NitroError(f"the subscription ended: {event['data']}")


def main() -> None:
    url, token = os.getenv("NITRO_RPC_URL"), os.getenv("NITRO_TOKEN")
    if not url or not token or len(sys.argv) != 3 or not sys.argv[2].isdecimal():
        sys.exit(__doc__)
    headers = {"Authorization": f"Bearer {token.strip()}"}
    try:
        with connect(url, additional_headers=headers, proxy=None) as socket:
            pay(Node(socket), sys.argv[1], int(sys.argv[2]))
    except (NitroError, WebSocketException, OSError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
