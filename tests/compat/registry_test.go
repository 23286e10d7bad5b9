//go:build compat

package compat

import (
	"bytes"
	"net/http"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr"

	"github.com/silt/silt/internal/testkit/silttest"
)

const (
	firstOrder  = `{"id": "a1", "quantity": 3, "address": {"city": "Tromsø"}, "tags": {"gift": "yes"}}`
	secondOrder = `{"id": "a2", "quantity": -4, "address": {"city": "Oslo"}, "tags": {"gift": "no"}, "note": "ring twice"}`
	brokenOrder = `{"id": "a3", "quantity": "five", "address": {"city": "Bergen"}, "tags": {}, "note": ""}`
)

var schemaFormats = []string{"AVRO", "JSON", "PROTOBUF"}

func registryOf(g *silttest.Gateway) registryAddress {
	return registryAddress{URL: "http://" + g.HTTP() + "/registry"}
}

// Half of the libraries use one gateway, and half use another.
func TestSerializersEvolveSchemasAndReadEachOthersRecords(t *testing.T) {
	c := newCluster(t)
	gateways := c.startAll(2)
	python, javascript, kafkaJS, franz := c.startSerializers(registryOf(gateways[0]), registryOf(gateways[1]))
	for _, format := range schemaFormats {
		c.wantOrdersToEvolve(gateways, format, []serializer{python, javascript, kafkaJS, franz})
	}

	// A nested message, whose file has built-in imports. KafkaJS knows neither.
	const payment = `{"at": "2026-01-02T03:04:05Z", "amount": {"currencyCode": "NOK", "units": "12"}, "attempt": 0, "card": "visa"}`
	billing := c.protoc("billing.proto", "shop.Invoice.Payment")
	client := c.connect(gateways)
	c.createTopics(client, 1, "payments")
	for _, writer := range []serializer{python, javascript, franz} {
		record := c.serialize(writer, "payments", billing, payment)
		must(t, client.ProduceSync(c.ctx, &kgo.Record{Topic: "payments", Value: record}).FirstErr())
		for _, reader := range []serializer{python, javascript, franz} {
			c.wantToDeserialize(reader, "payments", billing, record, payment)
		}
	}
	c.wantVersions(gateways[0], "payments-value", 1)
	shown := strings.Replace(payment, `"currencyCode"`, `"nanos": 0, "currency_code"`, 1)
	c.wantSiltToDecode(gateways[0], "payments", shown, shown, shown)

	for _, format := range []string{"AVRO", "JSON"} {
		const value = `{"id": "a1", "quantity": 3}`
		topic, none := "inferred-"+format, serdeSchema{Type: format}
		c.wantToDeserialize(python, topic, none, c.serialize(javascript, topic, none, value), value)
	}
}

// wantOrdersToEvolve has each library write two versions to a topic of its own and be refused a third, and has the others read them.
func (c *cluster) wantOrdersToEvolve(gateways []*silttest.Gateway, format string, libraries []serializer) {
	c.t.Helper()
	first, second, broken := c.orderSchema(format, "first"), c.orderSchema(format, "second"), c.orderSchema(format, "broken")
	client := c.connect(gateways)
	var firstFrame []byte
	for _, writer := range libraries {
		topic := writer.name + "-" + format
		c.createTopics(client, 1, topic)
		old, current := c.serialize(writer, topic, first, firstOrder), c.serialize(writer, topic, second, secondOrder)
		must(c.t, client.ProduceSync(c.ctx, &kgo.Record{Topic: topic, Value: old}, &kgo.Record{Topic: topic, Value: current}).FirstErr())
		c.wantSchemaRefused(writer, topic, broken, brokenOrder, http.StatusConflict, "quantity", "TYPE")
		c.wantVersions(gateways[0], topic+"-value", 2)

		// Some libraries send Protobuf as text and some as a descriptor, and each lays JSON out in its own way.
		if firstFrame == nil {
			firstFrame = old[:5]
		}
		if !bytes.HasPrefix(old, firstFrame) {
			c.t.Errorf("the first record of %s starts % x, and another library's % x", topic, old[:5], firstFrame)
		}

		c.wantSiltToDecode(gateways[1], topic, firstOrder, secondOrder)

		records := c.read(gateways, topic, kgo.ReadUncommitted()).toEnd()
		for _, reader := range libraries {
			if format == "PROTOBUF" && writer.name == "kafkajs" && reader.name != writer.name {
				continue // KafkaJS leaves out the index path, which the others need, whatever the registry.
			}
			c.wantToDeserialize(reader, topic, second, records[0].Value, firstOrder)
			c.wantToDeserialize(reader, topic, second, records[1].Value, secondOrder)
		}
	}
}

// wantSiltToDecode checks Silt's own decoders against what the libraries wrote.
func (c *cluster) wantSiltToDecode(g *silttest.Gateway, topic string, values ...string) {
	c.t.Helper()
	output, complaints := c.run(exec.CommandContext(c.ctx, binary, "consume", topic, "--decode", "--brokers", g.Addr()), "")
	wantSame(c.t, complaints, "")
	array := func(values []string) string { return c.sortedJSON([]byte("[" + strings.Join(values, ",") + "]")) }
	wantSame(c.t, array(slices.Collect(strings.Lines(output))), array(values))
}

func (c *cluster) wantVersions(g *silttest.Gateway, subject string, want int) {
	c.t.Helper()
	versions, err := c.registryClient(registryOf(g)).SubjectVersions(c.ctx, subject)
	must(c.t, err)
	if len(versions) != want {
		c.t.Errorf("%s has versions %v, want %d of them", subject, versions, want)
	}
}

func TestSerializersLogInOverTLSAndFollowTheTopicsACLs(t *testing.T) {
	s := newCluster(t).startSecured("--web", "127.0.0.1:0")
	url := "https://" + regexp.MustCompile(` web=(\S+)`).FindStringSubmatch(s.gateway.Log())[1] + "/registry"
	admin := kadm.NewClient(s.asAdmin)
	const password = "a long: password"
	users, err := admin.AlterUserSCRAMs(s.ctx, nil, []kadm.UpsertSCRAM{{User: "shop", Mechanism: kadm.ScramSha256, Iterations: 4096, Password: password}})
	must(t, err)
	must(t, users.Error())
	acls, err := admin.CreateACLs(s.ctx, kadm.NewACLs().Allow("User:shop").Topics("orders-").ResourcePatternType(kadm.ACLPatternPrefixed).Operations(kadm.OpRead, kadm.OpWrite))
	must(t, err)
	must(t, acls[0].Err)

	python, javascript, kafkaJS, franz := s.startSerializers(registryAddress{url, "shop", password, s.ca.File})
	schema := serdeSchema{Type: "AVRO", Text: s.schemaText("common/address.avsc")}
	const value = `{"city": "Oslo"}`
	for _, library := range []serializer{python, javascript, kafkaJS, franz} {
		topic := "orders-" + library.name
		record := s.serialize(library, topic, schema, value)
		s.wantToDeserialize(library, topic, schema, record, value)
		s.wantSchemaRefused(library, "salaries", schema, value, http.StatusForbidden)
	}

	// KafkaJS has just asked for the level that applies anyway. That is all that a producer may ask for.
	client := s.registryClient(registryAddress{url, "shop", password, s.ca.File})
	if client.SetCompatibility(s.ctx, sr.SetCompatibility{Level: sr.CompatNone}, "orders-kafkajs-value")[0].Err == nil {
		t.Error("a producer turned the compatibility check off")
	}
	stranger := s.franzSerializer(registryAddress{url, "shop", "wrong", s.ca.File})
	s.wantSchemaRefused(stranger, "orders-new", schema, value, http.StatusUnauthorized)
}

func TestFranzGoAdministersTheRegistry(t *testing.T) {
	c := newCluster(t)
	address := registryOf(c.start())
	client, franz := c.registryClient(address), c.franzSerializer(address)
	const subject, referred = "orders-value", "common/address.avsc"
	c.serialize(franz, "orders", c.orderSchema("AVRO", "first"), firstOrder)
	broken := c.orderSchema("AVRO", "broken")

	verdict, err := client.CheckCompatibility(sr.WithParams(c.ctx, sr.Verbose), subject, -1, sr.Schema{
		Schema: broken.Text, References: []sr.SchemaReference{{Name: "shop.Address", Subject: referred, Version: 1}},
	})
	must(t, err)
	wantText(t, strings.Join(verdict.Messages, "\n"), "quantity")
	must(t, client.SetCompatibility(c.ctx, sr.SetCompatibility{Level: sr.CompatNone}, subject)[0].Err)
	must(t, client.SetMode(c.ctx, sr.ModeReadOnly, subject)[0].Err)
	c.wantSchemaRefused(franz, "orders", broken, brokenOrder, http.StatusUnprocessableEntity)
	must(t, client.ResetMode(c.ctx, subject)[0].Err)
	c.serialize(franz, "orders", broken, brokenOrder)
	must(t, client.ResetCompatibility(c.ctx, subject)[0].Err)

	users, err := client.SchemaReferences(c.ctx, referred, 1)
	must(t, err)
	everything, err := client.AllSchemas(c.ctx)
	must(t, err)
	if verdict.Is || len(users) != 2 || len(everything) != 3 {
		t.Errorf("compatible: %t; %d schemas refer to the address, of %d in all", verdict.Is, len(users), len(everything))
	}
	if _, err := client.DeleteSubject(c.ctx, referred, sr.SoftDelete); err == nil {
		t.Error("a subject that another refers to was deleted")
	}
	for _, name := range []string{subject, referred} {
		for _, how := range []sr.DeleteHow{sr.SoftDelete, sr.HardDelete} {
			_, err := client.DeleteSubject(c.ctx, name, how)
			must(t, err)
		}
	}
	left, err := client.Subjects(sr.WithParams(c.ctx, sr.ShowDeleted))
	must(t, err)
	wantSame(t, strings.Join(left, " "), "")
}
