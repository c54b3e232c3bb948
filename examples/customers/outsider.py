"""Prints the topic `customer`, and adds a customer to it. Takes the URL of a NATS server."""

import asyncio
import json
import sys
import uuid

import nats


async def main(url: str) -> None:
    client = await nats.connect(url)
    stream = client.jetstream()

    events = await stream.subscribe("oncommit.customer.events.>", ordered_consumer=True)
    while True:
        message = await events.next_msg()
        event = json.loads(message.data)
        print(event["subject"], event["type"], event["data"])
        if message.metadata.num_pending == 0:
            break

    event = {
        "specversion": "1.0",
        "id": str(uuid.uuid4()),
        "source": "/webshop",
        "type": "oncommit.put",
        "subject": "C-3",
        "data": {"fields": {"name": "Example Bakery", "address": "7 Demo Square"}},
    }
    await stream.publish("oncommit.customer.events.C-3", json.dumps(event).encode())
    await client.close()


asyncio.run(main(sys.argv[1]))
