//go:build compat

package compat

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/silt/silt/internal/testkit/child"
)

const (
	schemaFolder    = "testdata/schemas"
	serializersVenv = "confluent-serializers"
)

// A serializer is a registry's client library. One in another process takes each request as a line of JSON, and answers with one.
type serializer struct {
	name string // It is also a legal topic name.
	ask  func(serdeRequest) serdeAnswer
}

// A serdeRequest asks to deserialize Record, or else to register the schema and serialize Value.
type serdeRequest struct {
	serdeSchema
	Topic  string          `json:"topic"`
	Value  json.RawMessage `json:"value,omitempty"`
	Record []byte          `json:"record,omitempty"`
}

// A serdeAnswer has the result, or the registry's refusal with its HTTP status. After any other error, the test fails.
type serdeAnswer struct {
	Value   json.RawMessage
	Record  []byte
	Status  int
	Refusal string
}

type serdeSchema struct {
	Type    string        `json:"type"`
	Text    string        `json:"text"`
	Imports []serdeImport `json:"imports,omitempty"`

	// Programs that use Protobuf have generated code. What protoc makes of the text, with its imports, stands in for that.
	Descriptors []byte `json:"descriptors,omitempty"`
	Message     string `json:"message,omitempty"`
}

type serdeImport struct {
	Name    string `json:"name"`
	Subject string `json:"subject"`
	Text    string `json:"text"`
}

// A registryAddress says how to reach the registry. A client is given it as its last argument.
type registryAddress struct {
	URL      string `json:"url"`
	User     string `json:"user"`
	Password string `json:"password"`
	CA       string `json:"ca"`
}

func (c *cluster) schemaText(file string) string {
	c.t.Helper()
	text, err := os.ReadFile(filepath.Join(schemaFolder, file))
	must(c.t, err)
	return string(text)
}

// orderSchema returns a version of the schema of an order, which refers to that of an address.
func (c *cluster) orderSchema(format, version string) serdeSchema {
	c.t.Helper()
	f := map[string]struct{ extension, reference string }{
		"AVRO": {".avsc", "shop.Address"}, "JSON": {".json", "address.json"}, "PROTOBUF": {".proto", "common/address.proto"},
	}[format]
	s := serdeSchema{Type: format, Text: c.schemaText(version + f.extension)}
	if format == "PROTOBUF" {
		s = c.protoc(version+f.extension, "shop.Order")
	}
	address := "common/address" + f.extension
	s.Imports = []serdeImport{{Name: f.reference, Subject: address, Text: c.schemaText(address)}}
	return s
}

func (c *cluster) protoc(file, message string) serdeSchema {
	c.t.Helper()
	venv, out := filepath.Join("../../.tools/venvs", serializersVenv), filepath.Join(c.t.TempDir(), "descriptors")
	c.run(exec.CommandContext(c.ctx, filepath.Join(venv, "bin/python"), "-m", "grpc_tools.protoc", "--include_imports", "--descriptor_set_out="+out,
		"-I"+schemaFolder, "-I"+filepath.Join(venv, "lib/python3.11/site-packages"), file), "")
	descriptors, err := os.ReadFile(out)
	must(c.t, err)
	return serdeSchema{Type: "PROTOBUF", Text: c.schemaText(file), Descriptors: descriptors, Message: message}
}

// startSerializers starts every library. They take the addresses in turn.
func (c *cluster) startSerializers(addresses ...registryAddress) (python, javascript, kafkaJS, franz serializer) {
	c.t.Helper()
	first, last := addresses[0], addresses[len(addresses)-1]
	return c.startSerializer("python", c.pythonScript(serializersVenv, "confluent-serializers.py").command(), first),
		c.startSerializer("javascript", c.node("serializers.js", "confluent"), last),
		c.startSerializer("kafkajs", c.node("serializers.js", "kafkajs"), first),
		c.franzSerializer(last)
}

func (c *cluster) startSerializer(name string, cmd *exec.Cmd, address registryAddress) serializer {
	c.t.Helper()
	argument, err := json.Marshal(address)
	must(c.t, err)
	var log strings.Builder
	cmd.Args, cmd.Stderr = append(cmd.Args, string(argument)), &log
	child.DieWithParent(cmd)
	stdin, err := cmd.StdinPipe()
	must(c.t, err)
	stdout, err := cmd.StdoutPipe()
	must(c.t, err)
	must(c.t, cmd.Start())
	stop := func() { _, _ = cmd.Process.Kill(), cmd.Wait() }
	c.t.Cleanup(stop)

	requests, answers := json.NewEncoder(stdin), json.NewDecoder(stdout)
	return serializer{name, func(request serdeRequest) (answer serdeAnswer) {
		c.t.Helper()
		err := requests.Encode(request)
		if err == nil {
			err = answers.Decode(&answer)
		}
		if err != nil {
			stop()
			c.t.Fatalf("%s gave no answer about %s: %v\n%s", name, request.Topic, err, &log)
		}
		return answer
	}}
}

func (c *cluster) serialize(s serializer, topic string, schema serdeSchema, value string) []byte {
	c.t.Helper()
	answer := s.ask(serdeRequest{serdeSchema: schema, Topic: topic, Value: []byte(value)})
	if answer.Status != 0 {
		c.t.Fatalf("%s could not write to %s: %d %s", s.name, topic, answer.Status, answer.Refusal)
	}
	return answer.Record
}

func (c *cluster) wantToDeserialize(s serializer, topic string, schema serdeSchema, record []byte, want string) {
	c.t.Helper()
	answer := s.ask(serdeRequest{serdeSchema: schema, Topic: topic, Record: record})
	if answer.Status != 0 || c.sortedJSON(answer.Value) != c.sortedJSON([]byte(want)) {
		c.t.Fatalf("%s read %s from %s, want %s; status %d %s", s.name, answer.Value, topic, want, answer.Status, answer.Refusal)
	}
}

func (c *cluster) wantSchemaRefused(s serializer, topic string, schema serdeSchema, value string, status int, parts ...string) {
	c.t.Helper()
	answer := s.ask(serdeRequest{serdeSchema: schema, Topic: topic, Value: []byte(value)})
	if answer.Status != status {
		c.t.Fatalf("%s got status %d for %s, want %d: %s", s.name, answer.Status, topic, status, answer.Refusal)
	}
	wantText(c.t, answer.Refusal, parts...)
}

func (c *cluster) sortedJSON(text []byte) string {
	c.t.Helper()
	var value any
	must(c.t, json.Unmarshal(text, &value))
	sorted, err := json.Marshal(value)
	must(c.t, err)
	return string(sorted)
}
