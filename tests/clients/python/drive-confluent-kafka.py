"""Uses a cluster through confluent-kafka, and so librdkafka."""

import sys
from collections.abc import Iterator
from contextlib import closing
from itertools import islice

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, AlterConfigOpType, ConfigEntry, ConfigResource, NewPartitions, NewTopic

import cli


def on_error(error: KafkaError) -> None:
    """librdkafka also reports here what it goes on to recover from, such as a closed connection."""
    if error.fatal():
        raise KafkaException(error)
    print(error, file=sys.stderr)


def on_delivery(error: KafkaError | None, _: Message) -> None:
    if error:
        raise KafkaException(error)


def settings(args: cli.Args) -> dict[str, object]:
    return {"bootstrap.servers": args.brokers, "error_cb": on_error} | args.set


def new_producer(args: cli.Args) -> Producer:
    own = {"compression.type": args.codec or "none"}
    if not args.transactional_id:
        return Producer(settings(args) | own)
    producer = Producer(settings(args) | own | {"transactional.id": args.transactional_id})
    producer.init_transactions()
    producer.begin_transaction()
    return producer


def new_consumer(args: cli.Args, commits: bool) -> closing[Consumer]:
    # It needs a group even if it joins none.
    own = {"group.id": args.group or "unused", "auto.offset.reset": "earliest", "enable.auto.commit": commits}
    return closing(Consumer(settings(args) | own))


def messages(consumer: Consumer) -> Iterator[Message]:
    while not cli.terminated.is_set():
        if (message := consumer.poll(0.2)) is None:
            continue
        if message.error():
            raise KafkaException(message.error())
        yield message


def produce(args: cli.Args) -> None:
    producer = new_producer(args)
    for partition, text in cli.lines():
        if partition is not None:
            producer.produce(args.topic, text, partition=partition, on_delivery=on_delivery)
            producer.poll(0)
        elif args.transactional_id:
            if text == "abort":
                producer.flush()
                producer.abort_transaction()
            else:
                producer.commit_transaction()
            producer.begin_transaction()
    producer.flush()


def read(args: cli.Args) -> None:
    with new_consumer(args, commits=False) as consumer:
        consumer.assign(consumer.offsets_for_times([TopicPartition(args.topic, args.partition, args.since)]))
        for message in islice(messages(consumer), args.records):
            cli.print_read(message.offset(), message.key(), message.value())


def consume(args: cli.Args) -> None:
    with new_consumer(args, commits=True) as consumer:
        consumer.subscribe([args.topic])
        for message in messages(consumer):
            cli.print_consumed(message.partition(), message.value())


def copy(args: cli.Args) -> None:
    producer = new_producer(args)
    with new_consumer(args, commits=False) as consumer:
        consumer.subscribe([args.topic])
        for message in islice(messages(consumer), args.records):
            producer.produce(args.to, message.value(), on_delivery=on_delivery)
            position = TopicPartition(args.topic, message.partition(), message.offset() + 1)
            producer.send_offsets_to_transaction([position], consumer.consumer_group_metadata())
            producer.commit_transaction()
            producer.begin_transaction()


def admin(args: cli.Args) -> None:
    client = AdminClient(settings(args))
    partitions = len(client.list_topics().topics[args.topic].partitions)
    topic = ConfigResource("topic", args.topic)
    print(partitions, client.describe_configs([topic])[topic].result()["retention.ms"].value, sep="\t")

    client.create_partitions([NewPartitions(args.topic, partitions + 1)])[args.topic].result()
    topic.add_incremental_config(ConfigEntry("retention.ms", "-1", incremental_operation=AlterConfigOpType.SET))
    client.incremental_alter_configs([topic])[topic].result()
    new, old = args.topic + "-new", args.topic + "-old"
    client.create_topics([NewTopic(new, 2, 3, config={"cleanup.policy": "compact"})])[new].result()
    client.delete_topics([old])[old].result()


if __name__ == "__main__":
    cli.main(produce, read, consume, copy, admin)
