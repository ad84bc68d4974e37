"""Uses aio-pika as its tutorials do, and prints what it saw as JSON."""
import asyncio
import json
import os

import aio_pika
from aio_pika.patterns import RPC


async def add(*, a, b):
    return a + b


async def main():
    seen = {'order': [], 'returned': False}
    async with await aio_pika.connect_robust(host='127.0.0.1', port=int(os.environ['AMQP_PORT'])) as connection:
        channel = await connection.channel(on_return_raises=True)
        await channel.set_qos(prefetch_count=1)
        exchange = await channel.declare_exchange('events', aio_pika.ExchangeType.TOPIC, durable=True)
        queue = await channel.declare_queue('jobs', durable=True, arguments={'x-max-priority': 5})
        await queue.bind(exchange, 'job.*')
        for body, priority in ((b'low', 1), (b'high', 5)):
            await exchange.publish(aio_pika.Message(body, priority=priority), 'job.new')
        async with queue.iterator() as messages:
            async for message in messages:
                async with message.process():
                    seen['order'].append(message.body.decode())
                if len(seen['order']) == 2:
                    break

        try:
            await exchange.publish(aio_pika.Message(b''), 'nowhere', mandatory=True)
        except aio_pika.exceptions.DeliveryError:
            seen['returned'] = True

        await exchange.publish(aio_pika.Message(bytes(1_000_000)), 'job.large')
        seen['large'] = len((await queue.get(no_ack=True)).body)

        rpc = await RPC.create(await connection.channel())
        await rpc.register('add', add, auto_delete=True)
        seen['sum'] = await rpc.proxy.add(a=2, b=3)

    async with await aio_pika.connect(host='127.0.0.1', port=int(os.environ['AMQP_PORT'])) as connection:
        channel = await connection.channel()
        try:
            await channel.default_exchange.publish(aio_pika.Message(bytes(20_000_000)), 'jobs', timeout=30)
        except aio_pika.exceptions.ChannelPreconditionFailed:
            seen['oversized'] = 406
    print(json.dumps(seen))


asyncio.run(main())
