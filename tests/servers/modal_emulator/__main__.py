"""An emulator of Modal, on loopback. It needs the `modal` package, for its descriptors, and root.

It prints its address, then takes orders as JSON lines on stdin and answers each with the state of its account.
It ends, with all its sandboxes, when stdin does.
"""

import asyncio
import json
import socket
import ssl
import sys

from control import RESULT, Control
from google.protobuf.json_format import MessageToDict
from grpclib.encoding.base import StatusDetailsCodecBase
from grpclib.server import Server
from machines import Account, new_id
from modal_proto import api_pb2 as api
from router import Router


class Details(StatusDetailsCodecBase):
    def encode(self, status, message, details):
        encoded = api.RPCStatus(code=status.value, message=message)
        for detail in details:
            encoded.details.add().Pack(detail, type_url_prefix="type.modal.com/")
        return encoded.SerializeToString()

    def decode(self, status, message, data):
        return None


async def listen(accounts, tls=None):
    listener = socket.create_server(("127.0.0.1", 0))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    await Server([Control(accounts), Router(accounts)], status_details_codec=Details()).start(sock=listener, ssl=tls)
    return f"{'https' if tls else 'http'}://127.0.0.1:{listener.getsockname()[1]}"


async def obey(accounts, order):
    if order["do"] == "open":
        accounts[order["account"]] = Account(order["secret"])
    account = accounts[order["account"]]
    match order["do"]:
        case "fault":
            account.faults[order["fault"]] = order["times"]
        case "cut":
            account.router_token = new_id("jwt")
            while account.connections:
                account.connections.pop().abort()
        case "stall":
            account.stalled = True
        case "expire" | "close":
            for sandbox in account.running():
                sandbox.end(RESULT.GENERIC_STATUS_TIMEOUT)
                await sandbox.life
        case "listen_with_tls":
            tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            tls.load_cert_chain(order["certificate"], order["key"])
            tls.set_alpn_protocols(["h2"])
            return await listen(accounts, tls)
    return {
        "live": len(account.running()),
        "definitions": [
            MessageToDict(it.definition, preserving_proto_field_name=True) for it in account.sandboxes.values()
        ],
        "images": [commands for commands, _ in account.images.values()],
        "apps": list(account.apps),
        "headers": account.headers,
    }


async def main():
    accounts = {}
    print(json.dumps(await listen(accounts)), flush=True)
    while line := await asyncio.to_thread(sys.stdin.readline):
        print(json.dumps(await obey(accounts, json.loads(line))), flush=True)
    for name in accounts:
        await obey(accounts, {"do": "close", "account": name})


asyncio.run(main())
