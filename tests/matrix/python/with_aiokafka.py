"""aiokafka. Its event loop runs in a thread, so that members go on between commands."""

import asyncio
import sys
import threading

import aiokafka
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient, NewPartitions, NewTopic, RecordsToDelete
from aiokafka.admin.config_resource import ConfigResource
from aiokafka.errors import KafkaError
from lines import Client, say


class Aiokafka(Client):
    def __init__(self):
        super().__init__()
        self.producers = {}
        self.loop = asyncio.new_event_loop()
        threading.Thread(target=self.loop.run_forever, daemon=True).start()
        self.call(self.connect, [])

    def call(self, method, args):
        return asyncio.run_coroutine_threadsafe(method(*args), self.loop).result()

    async def connect(self):
        self.admin = AIOKafkaAdminClient(bootstrap_servers=self.bootstrap)
        await self.admin.start()

    async def version(self):
        return [aiokafka.__version__]

    async def produce(self, topic, partition, codec, *values):
        if codec not in self.producers:
            self.producers[codec] = AIOKafkaProducer(
                bootstrap_servers=self.bootstrap,
                compression_type=None if codec == "none" else codec,
            )
            await self.producers[codec].start()
        send = self.producers[codec].send
        sends = [await send(topic, value.encode(), partition=int(partition)) for value in values]
        await asyncio.gather(*sends)

    def subscribe(self, group, topic, mode):
        return AIOKafkaConsumer(
            topic,
            bootstrap_servers=self.bootstrap,
            group_id=group,
            auto_offset_reset="earliest",
            enable_auto_commit=False,
            isolation_level="read_committed" if mode == "read-committed" else "read_uncommitted",
        )

    async def join(self, member, group, topic, mode):
        async def run():
            async with self.subscribe(group, topic, mode) as consumer:
                while not leaving.is_set():
                    try:
                        for batch in (await consumer.getmany(timeout_ms=250)).values():
                            for record in batch:
                                say("record", member, record.value.decode())
                            await consumer.commit()
                    except KafkaError as error:
                        print(repr(error), file=sys.stderr)

        leaving = asyncio.Event()
        self.leavers[member] = leaving, asyncio.create_task(run())

    async def leave(self, member):
        leaving, task = self.leavers.pop(member)
        leaving.set()
        await task

    async def relay(self, group, source, target, outcome):
        producer = AIOKafkaProducer(bootstrap_servers=self.bootstrap, transactional_id=group)
        async with producer, self.subscribe(group, source, "classic") as consumer:
            record = await consumer.getone()
            await producer.begin_transaction()
            await producer.send_and_wait(target, record.value)
            offsets = {TopicPartition(source, 0): record.offset + 1}
            await producer.send_offsets_to_transaction(offsets, group)
            end = producer.commit_transaction if outcome == "commit" else producer.abort_transaction
            await end()

    async def brokers(self):
        brokers = (await self.admin.describe_cluster())["brokers"]
        return [f"{broker['host']}:{broker['port']}" for broker in brokers]

    async def create_topic(self, topic, count):
        await self.admin.create_topics([NewTopic(topic, int(count), 1)])

    async def topics(self):
        return await self.admin.list_topics()

    async def partitions(self, topic):
        return [len((await self.admin.describe_topics([topic]))[0]["partitions"])]

    async def grow(self, topic, count):
        await self.admin.create_partitions({topic: NewPartitions(int(count))})

    async def set_config(self, topic, key, value):
        await self.admin.alter_configs([ConfigResource("topic", topic, {key: value})])

    async def config(self, topic, key):
        (reply,) = await self.admin.describe_configs([ConfigResource("topic", topic, {key: None})])
        return [reply.to_object()["resources"][0]["config_entries"][0]["config_value"]]

    async def delete_records(self, topic, offset):
        await self.admin.delete_records({TopicPartition(topic, 0): RecordsToDelete(int(offset))})

    async def offsets(self, topic):
        partition = TopicPartition(topic, 0)
        async with AIOKafkaConsumer(bootstrap_servers=self.bootstrap) as consumer:
            asks = consumer.beginning_offsets, consumer.end_offsets
            return [(await ask([partition]))[partition] for ask in asks]

    async def groups(self):
        return [group[0] for group in await self.admin.list_consumer_groups()]

    async def members(self, group):
        (reply,) = await self.admin.describe_consumer_groups([group])
        return [len(reply.to_object()["groups"][0]["members"])]

    async def committed(self, group, topic):
        offsets = await self.admin.list_consumer_group_offsets(group)
        return [offsets[TopicPartition(topic, 0)].offset]

    async def delete_topic(self, topic):
        await self.admin.delete_topics([topic])


Aiokafka().serve()
