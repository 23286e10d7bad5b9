"""Produces through kafka-python, without transactions. The command line is that of ../internal/cli."""

import argparse
import sys

from kafka import KafkaProducer

try:
    from kafka.net.sasl.oauth import AbstractTokenProvider
except ImportError:
    from kafka.oauth.abstract import AbstractTokenProvider


class FixedToken(AbstractTokenProvider):
    def __init__(self, text: str) -> None:
        self.text = text

    def token(self) -> str:
        return self.text


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", choices=["produce"])
    parser.add_argument("--brokers", required=True)
    parser.add_argument("--topic", required=True)
    parser.add_argument("--set", action="append", default=[], metavar="NAME=VALUE", help="a setting, or token=JWT")
    args = parser.parse_args()
    settings = dict(s.split("=", 1) for s in args.set)
    if "token" in settings:
        settings["sasl_oauth_token_provider"] = FixedToken(settings.pop("token"))
    producer = KafkaProducer(bootstrap_servers=args.brokers.split(","), acks="all", **settings)
    for line in sys.stdin:
        partition, value = line.removesuffix("\n").split("\t", 1)
        producer.send(args.topic, value.encode(), partition=int(partition)).get()
    producer.close()


if __name__ == "__main__":
    main()
