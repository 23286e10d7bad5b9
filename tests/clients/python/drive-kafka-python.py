"""Uses a cluster through kafka-python. Version 2.0 has no transactions. The setting token=JWT is for OAUTHBEARER."""

from collections.abc import Iterator
from contextlib import closing
from itertools import islice

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition
from kafka.admin import ConfigResource, ConfigResourceType, NewPartitions, NewTopic
from kafka.consumer.fetcher import ConsumerRecord
from kafka.structs import OffsetAndMetadata

import cli

try:
    from kafka.net.sasl.oauth import AbstractTokenProvider
except ImportError:
    from kafka.oauth.abstract import AbstractTokenProvider


class FixedToken(AbstractTokenProvider):
    def __init__(self, text: str) -> None:
        self.text = text

    def token(self) -> str:
        return self.text


def settings(args: cli.Args) -> dict[str, object]:
    result = {"bootstrap_servers": args.brokers.split(",")} | args.set
    if "token" in result:
        result["sasl_oauth_token_provider"] = FixedToken(result.pop("token"))
    return result


def new_producer(args: cli.Args) -> closing[KafkaProducer]:
    if not args.transactional_id:
        return closing(KafkaProducer(compression_type=args.codec, **settings(args)))
    producer = KafkaProducer(compression_type=args.codec, transactional_id=args.transactional_id, **settings(args))
    producer.init_transactions()
    producer.begin_transaction()
    return closing(producer)


def new_consumer(args: cli.Args, **own: object) -> closing[KafkaConsumer]:
    if "isolation_level" in KafkaConsumer.DEFAULT_CONFIG:
        own["isolation_level"] = "read_committed"
    return closing(KafkaConsumer(group_id=args.group, auto_offset_reset="earliest", **own, **settings(args)))


def records(consumer: KafkaConsumer) -> Iterator[ConsumerRecord]:
    while not cli.terminated.is_set():
        for batch in consumer.poll(1000).values():
            yield from batch


def produce(args: cli.Args) -> None:
    with new_producer(args) as producer:
        sent = []
        for partition, text in cli.lines():
            if partition is not None:
                sent.append(producer.send(args.topic, text.encode(), partition=partition))
            elif args.transactional_id:
                if text == "abort":
                    producer.flush()
                    producer.abort_transaction()
                else:
                    producer.commit_transaction()
                producer.begin_transaction()
        for future in sent:
            future.get()


def read(args: cli.Args) -> None:
    with new_consumer(args) as consumer:
        partition = TopicPartition(args.topic, args.partition)
        consumer.assign([partition])
        consumer.seek(partition, consumer.offsets_for_times({partition: args.since})[partition].offset)
        for record in islice(records(consumer), args.records):
            cli.print_read(record.offset, record.key, record.value)


def consume(args: cli.Args) -> None:
    with new_consumer(args) as consumer:
        consumer.subscribe([args.topic])
        for record in records(consumer):
            cli.print_consumed(record.partition, record.value)


def copy(args: cli.Args) -> None:
    with new_producer(args) as producer, new_consumer(args, enable_auto_commit=False) as consumer:
        consumer.subscribe([args.topic])
        for record in islice(records(consumer), args.records):
            producer.send(args.to, record.value)
            position = {TopicPartition(args.topic, record.partition): OffsetAndMetadata(record.offset + 1)}
            producer.send_offsets_to_transaction(position, consumer.group_metadata())
            producer.commit_transaction()
            producer.begin_transaction()


def admin(args: cli.Args) -> None:
    with closing(KafkaAdminClient(**settings(args))) as client:
        # Versions 2 and 3 give their results different shapes.
        listed = {topic.get("name") or topic["topic"]: topic for topic in client.describe_topics()}
        partitions = len(listed[args.topic]["partitions"])
        topic = ConfigResource(ConfigResourceType.TOPIC, args.topic, {"retention.ms": "-1"})
        described = client.describe_configs([topic])
        if isinstance(described, dict):
            retention = described["topic"][args.topic]["retention.ms"]["value"]
        else:
            retention = described[0].resources[0][4][0][1]
        print(partitions, retention, sep="\t")

        client.create_partitions({args.topic: NewPartitions(partitions + 1)})
        client.alter_configs([topic])
        client.create_topics([NewTopic(args.topic + "-new", 2, 3, topic_configs={"cleanup.policy": "compact"})])
        client.delete_topics([args.topic + "-old"])


if __name__ == "__main__":
    cli.main(produce, read, consume, copy, admin)
