"""Uses a cluster through aiokafka."""

import asyncio

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient, NewPartitions, NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from aiokafka.helpers import create_ssl_context

import cli


def settings(args: cli.Args) -> dict[str, object]:
    result = {"bootstrap_servers": args.brokers} | args.set
    if args.password:
        result |= {"security_protocol": "SASL_SSL", "ssl_context": create_ssl_context(cafile=args.ca)}
        result |= {"sasl_mechanism": "PLAIN", "sasl_plain_username": "admin", "sasl_plain_password": args.password}
    return result


def new_producer(args: cli.Args) -> AIOKafkaProducer:
    return AIOKafkaProducer(compression_type=args.codec, transactional_id=args.transactional_id, **settings(args))


def new_consumer(args: cli.Args, *topics: str, **own: object) -> AIOKafkaConsumer:
    own |= {"group_id": args.group, "auto_offset_reset": "earliest", "isolation_level": "read_committed"}
    return AIOKafkaConsumer(*topics, **own, **settings(args))


async def produce(args: cli.Args) -> None:
    async with new_producer(args) as producer:
        sent = []
        if args.transactional_id:
            await producer.begin_transaction()
        for partition, text in cli.lines():
            if partition is not None:
                sent.append(await producer.send(args.topic, text.encode(), partition=partition))
            elif args.transactional_id:
                await producer.flush()
                await (producer.abort_transaction() if text == "abort" else producer.commit_transaction())
                await producer.begin_transaction()
        await asyncio.gather(*sent)


async def read(args: cli.Args) -> None:
    async with new_consumer(args) as consumer:
        partition = TopicPartition(args.topic, args.partition)
        consumer.assign([partition])
        consumer.seek(partition, (await consumer.offsets_for_times({partition: args.since}))[partition].offset)
        for _ in range(args.records):
            record = await consumer.getone()
            cli.print_read(record.offset, record.key, record.value)


async def consume(args: cli.Args) -> None:
    async with new_consumer(args, args.topic) as consumer:
        while not cli.terminated.is_set():
            for batch in (await consumer.getmany(timeout_ms=200)).values():
                for record in batch:
                    cli.print_consumed(record.partition, record.value)


async def copy(args: cli.Args) -> None:
    async with new_producer(args) as producer, new_consumer(args, args.topic, enable_auto_commit=False) as consumer:
        for _ in range(args.records):
            record = await consumer.getone()
            async with producer.transaction():
                await producer.send(args.to, record.value)
                position = {TopicPartition(args.topic, record.partition): record.offset + 1}
                await producer.send_offsets_to_transaction(position, args.group)


async def admin(args: cli.Args) -> None:
    """aiokafka returns most errors in its responses without raising them. The test sees what was not done."""
    client = AIOKafkaAdminClient(**settings(args))
    await client.start()
    try:
        listed = {topic["topic"]: topic for topic in await client.describe_topics()}
        partitions = len(listed[args.topic]["partitions"])
        topic = ConfigResource(ConfigResourceType.TOPIC, args.topic, {"retention.ms": "-1"})
        described = await client.describe_configs([topic])
        print(partitions, described[0].resources[0][4][0][1], sep="\t")

        await client.create_partitions({args.topic: NewPartitions(partitions + 1)})
        await client.alter_configs([topic])
        await client.create_topics([NewTopic(args.topic + "-new", 2, 3, topic_configs={"cleanup.policy": "compact"})])
        await client.delete_topics([args.topic + "-old"])
    finally:
        await client.close()


if __name__ == "__main__":
    asyncio.run(cli.main(produce, read, consume, copy, admin))
