"""The command line of ../internal/cli, for the Python drivers."""

import argparse
import ast
import signal
import sys
import threading
from collections.abc import Callable, Iterator

Args = argparse.Namespace

terminated = threading.Event()


def lines() -> Iterator[tuple[int | None, str]]:
    """Yields each record's partition and value. Any other line has no partition."""
    for line in sys.stdin:
        field, tab, value = line.removesuffix("\n").partition("\t")
        yield (int(field), value) if tab else (None, field)


def print_read(offset: int, key: bytes | None, value: bytes) -> None:
    print(f"Offset:{offset}", (key or b"").decode(), value.decode(), sep="\t")


def print_consumed(partition: int, value: bytes) -> None:
    print(partition, value.decode(), sep="\t", flush=True)


def setting(text: str) -> tuple[str, object]:
    """A value in brackets is a tuple."""
    name, value = text.split("=", 1)
    return name, ast.literal_eval(value) if value.startswith("(") else value


def main(*commands: Callable[[Args], object]) -> object:
    """Calls the function that has the subcommand's name."""
    by_name = {command.__name__: command for command in commands}
    parser = argparse.ArgumentParser()
    parser.add_argument("command", choices=by_name)
    for flag in ["--brokers", "--topic"]:
        parser.add_argument(flag, required=True)
    for flag in ["--group", "--transactional-id", "--to", "--ca", "--password"]:
        parser.add_argument(flag)
    for flag in ["--partition", "--records", "--since"]:
        parser.add_argument(flag, type=int, default=0)
    parser.add_argument("--codec", type=lambda name: None if name == "none" else name)
    parser.add_argument("--set", type=setting, action="append", default=[], metavar="NAME=VALUE")
    args = parser.parse_args()
    args.set = dict(args.set)
    if args.command == "consume":
        signal.signal(signal.SIGTERM, lambda *_: terminated.set())
    return by_name[args.command](args)
