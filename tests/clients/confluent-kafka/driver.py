"""Uses a cluster through confluent-kafka, and so librdkafka. The command line is that of ../internal/cli."""

import argparse
import sys

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, Producer


def on_error(error: KafkaError) -> None:
    """librdkafka also reports here what it goes on to recover from, such as a closed connection."""
    if error.fatal():
        raise KafkaException(error)
    print(error, file=sys.stderr)


def on_delivery(error: KafkaError | None, _: Message) -> None:
    if error:
        raise KafkaException(error)


def produce(args: argparse.Namespace, settings: dict[str, object]) -> None:
    transactional = args.transactional_id is not None
    if transactional:
        settings["transactional.id"] = args.transactional_id
    producer = Producer({"enable.idempotence": True} | settings)
    if transactional:
        producer.init_transactions()
        producer.begin_transaction()
    for line in sys.stdin:
        if line != "\n":
            partition, value = line.removesuffix("\n").split("\t", 1)
            producer.produce(args.topic, value, partition=int(partition), on_delivery=on_delivery)
            producer.poll(0)
        elif transactional:
            producer.commit_transaction()
            producer.begin_transaction()
    producer.flush()


def consume(args: argparse.Namespace, settings: dict[str, object]) -> None:
    consumer = Consumer({"group.id": args.group, "auto.offset.reset": "earliest"} | settings)
    consumer.subscribe([args.topic])
    while True:
        if (message := consumer.poll(1)) is None:
            continue
        if message.error():
            raise KafkaException(message.error())
        print(message.partition(), message.value().decode(), sep="\t", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", choices=["produce", "consume"])
    parser.add_argument("--brokers", required=True)
    parser.add_argument("--topic", required=True)
    parser.add_argument("--group")
    parser.add_argument("--transactional-id")
    parser.add_argument("--set", action="append", default=[], metavar="NAME=VALUE", help="a setting of librdkafka")
    args = parser.parse_args()
    settings = {"bootstrap.servers": args.brokers, "error_cb": on_error} | dict(s.split("=", 1) for s in args.set)
    {"produce": produce, "consume": consume}[args.command](args, settings)


if __name__ == "__main__":
    main()
