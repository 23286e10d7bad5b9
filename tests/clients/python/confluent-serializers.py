"""Runs Confluent's serializers for the requests that tests/compat/serializers_test.go describes."""

import base64
import json
import sys
from typing import Any

from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.schema_registry.error import SchemaRegistryError
from confluent_kafka.schema_registry.json_schema import JSONDeserializer, JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer, ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pb2, descriptor_pool, json_format, message_factory
from google.protobuf.message import Message

Request = dict[str, Any]


def connect(registry: dict[str, str]) -> SchemaRegistryClient:
    settings = {"url": registry["url"]}
    if registry["user"]:
        settings["basic.auth.user.info"] = f"{registry['user']}:{registry['password']}"
    if registry["ca"]:
        settings["ssl.ca.location"] = registry["ca"]
    return SchemaRegistryClient(settings)


def message_class(request: Request) -> type[Message]:
    """Stands in for generated code. Each version needs its own pool, as they share their names."""
    pool = descriptor_pool.DescriptorPool()
    for file in descriptor_pb2.FileDescriptorSet.FromString(base64.b64decode(request["descriptors"])).file:
        pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(request["message"]))


def schema_with_references(client: SchemaRegistryClient, request: Request) -> Schema:
    references = []
    for imported in request.get("imports", []):
        schema = Schema(imported["text"], request["type"])
        client.register_schema(imported["subject"], schema)
        version = client.lookup_schema(imported["subject"], schema).version
        references.append(SchemaReference(imported["name"], imported["subject"], version))
    return Schema(request["text"], request["type"], references)


def write(client: SchemaRegistryClient, request: Request, context: SerializationContext) -> bytes:
    value = request["value"]
    match request["type"]:
        case "AVRO":
            return AvroSerializer(client, schema_with_references(client, request))(value, context)
        case "JSON":
            return JSONSerializer(schema_with_references(client, request), client)(value, context)
        case _:
            generated = message_class(request)
            return ProtobufSerializer(generated, client)(json_format.ParseDict(value, generated()), context)


def read(client: SchemaRegistryClient, request: Request, context: SerializationContext) -> object:
    record = base64.b64decode(request["record"])
    match request["type"]:
        case "AVRO":
            return AvroDeserializer(client)(record, context)
        case "JSON":
            return JSONDeserializer(None, schema_registry_client=client)(record, context)
        case _:
            deserializer = ProtobufDeserializer(message_class(request), schema_registry_client=client)
            return json_format.MessageToDict(deserializer(record, context))


def answer(client: SchemaRegistryClient, request: Request) -> dict[str, object]:
    context = SerializationContext(request["topic"], MessageField.VALUE)
    try:
        if "record" in request:
            return {"value": read(client, request, context)}
        return {"record": base64.b64encode(write(client, request, context)).decode()}
    except SchemaRegistryError as error:
        return {"status": error.http_status_code, "refusal": error.error_message}


def main() -> None:
    # One client both writes and reads, so what a registration leaves in its cache has to be fit for reading.
    client = connect(json.loads(sys.argv[1]))
    for line in sys.stdin:
        print(json.dumps(answer(client, json.loads(line))), flush=True)


if __name__ == "__main__":
    main()
