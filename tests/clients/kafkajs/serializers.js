// Runs one of two libraries for the requests that tests/compat/serializers_test.go describes.
"use strict";

const { Buffer } = require("node:buffer");
const fs = require("node:fs");
const https = require("node:https");
const readline = require("node:readline");

function agentFor({ ca }) {
  return ca ? new https.Agent({ ca: fs.readFileSync(ca) }) : undefined;
}

// Stands in for generated code.
function messageType({ descriptors, message }) {
  const { createFileRegistry, fromBinary } = require("@bufbuild/protobuf");
  const { FileDescriptorSetSchema } = require("@bufbuild/protobuf/wkt");
  const registry = createFileRegistry(fromBinary(FileDescriptorSetSchema, Buffer.from(descriptors, "base64")));
  return { registry, type: registry.getMessage(message) };
}

function confluent(address) {
  const library = require("@confluentinc/schemaregistry");
  const { fromJson, toJson } = require("@bufbuild/protobuf");
  const { VALUE } = library.SerdeType;
  const client = new library.SchemaRegistryClient({
    baseURLs: [address.url],
    createAxiosDefaults: { httpsAgent: agentFor(address) },
    basicAuthCredentials: address.user
      ? { credentialsSource: "USER_INFO", userInfo: `${address.user}:${address.password}` }
      : undefined,
  });
  const serializers = { AVRO: library.AvroSerializer, JSON: library.JsonSerializer };
  const deserializers = {
    AVRO: library.AvroDeserializer,
    JSON: library.JsonDeserializer,
    PROTOBUF: library.ProtobufDeserializer,
  };

  async function register({ topic, type, text, imports = [] }) {
    const references = [];
    for (const { name, subject, text } of imports) {
      const info = { schemaType: type, schema: text };
      await client.register(subject, info);
      references.push({ name, subject, version: await client.getVersion(subject, info) });
    }
    return client.register(`${topic}-value`, { schemaType: type, schema: text, references });
  }

  return {
    async write(request) {
      if (request.type === "PROTOBUF") {
        const { registry, type } = messageType(request);
        const serializer = new library.ProtobufSerializer(client, VALUE, { autoRegisterSchemas: true, registry });
        return serializer.serialize(request.topic, fromJson(type, request.value));
      }
      // Without a schema, the serializer makes one from the value.
      const config = request.text ? { useSchemaId: await register(request) } : { autoRegisterSchemas: true };
      const serializer = new serializers[request.type](client, VALUE, { ...config, validate: true });
      return serializer.serialize(request.topic, request.value);
    },
    async read(request, record) {
      const deserializer = new deserializers[request.type](client, VALUE, { validate: true });
      const value = await deserializer.deserialize(request.topic, record);
      if (request.type === "PROTOBUF") {
        return toJson(deserializer.fileRegistry.getMessage(value.$typeName), value);
      }
      return value;
    },
  };
}

function kafkajs(address) {
  const { SchemaRegistry } = require("@kafkajs/confluent-schema-registry");
  const client = new SchemaRegistry({
    host: address.url,
    agent: agentFor(address),
    auth: address.user ? { username: address.user, password: address.password } : undefined,
  });
  return {
    async write({ topic, type, text, imports = [], value }) {
      const references = [];
      for (const { name, subject, text } of imports) {
        await client.register({ type, schema: text }, { subject });
        references.push({ name, subject, version: 1 }); // The library has no way to ask for a version.
      }
      const { id } = await client.register({ type, schema: text, references }, { subject: `${topic}-value` });
      return client.encode(id, value);
    },
    read: (_, record) => client.decode(record),
  };
}

async function answer(library, request) {
  try {
    if (request.record) {
      return { value: await library.read(request, Buffer.from(request.record, "base64")) };
    }
    return { record: (await library.write(request)).toString("base64") };
  } catch (error) {
    if (!error.status) {
      throw error;
    }
    return { status: error.status, refusal: error.message };
  }
}

async function main() {
  const library = { confluent, kafkajs }[process.argv[2]](JSON.parse(process.argv[3]));
  for await (const line of readline.createInterface({ input: process.stdin })) {
    console.log(JSON.stringify(await answer(library, JSON.parse(line))));
  }
}

main();
