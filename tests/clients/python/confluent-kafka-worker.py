"""A member of a share group on librdkafka, which does what ../franz-go-worker describes."""

import signal
import sys

from confluent_kafka import AcknowledgeType, KafkaException, ShareConsumer

import cli


def verdict(value: str, deliveries: int) -> AcknowledgeType:
    order = value.partition("-")[0]
    if order == "reject":
        return AcknowledgeType.REJECT
    if order == "release" or (order == "retry" and deliveries == 1):
        return AcknowledgeType.RELEASE
    return AcknowledgeType.ACCEPT


def work(brokers: str, topic: str, group: str) -> None:
    settings = {"bootstrap.servers": brokers, "group.id": group, "share.acknowledgement.mode": "explicit"}
    with ShareConsumer(settings) as consumer:
        consumer.subscribe([topic])
        while not cli.terminated.is_set():
            for message in consumer.poll(0.2):
                if message.error():
                    raise KafkaException(message.error())
                value, deliveries = message.value().decode(), message.delivery_count()
                print(value, deliveries, sep="\t", flush=True)
                consumer.acknowledge(message, verdict(value, deliveries))
            for failure in consumer.commit_sync().values():
                if failure:
                    raise failure


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: cli.terminated.set())
    work(*sys.argv[1:])
