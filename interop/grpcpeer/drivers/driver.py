"""Drives Apache's gRPC client for Python, with its default, plain text. grpcpeer.go describes the commands."""

import collections
import json
import sys
import threading

import rocketmq
from rocketmq.grpc_protocol import FilterType
from rocketmq.v5.util import Misc

# The client would find its own address by connecting a socket to a public one.
Misc.get_local_ip = staticmethod(lambda: "127.0.0.1")

UNKNOWN = 0


def describe(m):
    return {
        "id": m.message_id, "topic": m.topic, "body": m.body.decode(), "tag": m.tag, "group": m.message_group,
        "keys": sorted(m.keys), "properties": dict(m.properties), "attempt": m.delivery_attempt,
    }


def configuration(c):
    return rocketmq.ClientConfiguration(c["endpoint"], rocketmq.Credentials(c["accessKey"], c["secretKey"]), request_timeout=15)


def filters(c):
    return {c["topic"]: rocketmq.FilterExpression(c["filter"], FilterType.SQL if c["sql"] else FilterType.TAG)}


class Driver(rocketmq.TransactionChecker, rocketmq.MessageListener):
    def __init__(self):
        self.client, self.received, self.consumed = None, {}, []

    def check(self, message):
        return rocketmq.TransactionResolution.COMMIT if message.body == b"open" else UNKNOWN

    def consume(self, message):
        self.consumed.append(describe(message))
        return rocketmq.ConsumeResult.FAILURE if message.body == b"poison" else rocketmq.ConsumeResult.SUCCESS

    def start(self, client):
        self.client = client
        client.startup()

    def producer(self, c):
        self.start(rocketmq.Producer(configuration(c), [c["topic"]], checker=self))

    def simple(self, c):
        self.start(rocketmq.SimpleConsumer(configuration(c), c["group"], filters(c), await_duration=5))

    def push(self, c):
        self.start(rocketmq.PushConsumer(configuration(c), c["group"], self, filters(c)))

    def send(self, c):
        given, m = c["message"], rocketmq.Message()
        m.topic, m.body = c["topic"], given["body"].encode()
        for key in given.get("keys", []):
            m.keys = key  # The setter adds.
        for name, value in given.get("properties", {}).items():
            m.add_property(name, value)
        if given["tag"]:
            m.tag = given["tag"]
        if given["group"]:
            m.message_group = given["group"]
        if c["deliverAt"]:
            m.delivery_timestamp = c["deliverAt"]
        transaction = self.client.begin_transaction() if c["transaction"] else None
        receipt = self.client.send(m, transaction)
        if c["transaction"] in ("commit", "rollback"):
            getattr(transaction, c["transaction"])()
        return {"messageId": receipt.message_id, "recallHandle": receipt.recall_handle}

    def recall(self, c):
        return {"messageId": self.client.recall_message(c["topic"], c["recallHandle"])}

    def receive(self, c):
        messages = self.client.receive(32, c["seconds"]) or []
        self.received.update({m.message_id: m for m in messages})
        return {"messages": [describe(m) for m in messages]}

    def ack(self, c):
        self.client.ack(self.received[c["message"]["id"]])

    def change(self, c):
        self.client.change_invisible_duration(self.received[c["message"]["id"]], c["seconds"])

    def handled(self, c):
        return {"messages": list(self.consumed)}

    def close(self, c):
        self.client.shutdown()


def serve(driver, command):
    try:
        report = getattr(driver, command["op"])(command) or {}
    except Exception as failure:
        report = {"error": f"{type(failure).__name__}: {failure}"}
    with writing:
        print(json.dumps({"id": command["id"], **report}), file=output, flush=True)


output, sys.stdout, writing = sys.stdout, sys.stderr, threading.Lock()
drivers = collections.defaultdict(Driver)
for line in sys.stdin.buffer:
    request = json.loads(line)
    threading.Thread(target=serve, args=(drivers[request["client"]], request), daemon=True).start()
