// Command avro registers a schema, writes an order with it, and prints the orders of that partition up to its own.
//
//	go run ./examples/avro -topic orders
package main

import (
	"context"
	_ "embed"
	"flag"
	"fmt"
	"log"
	"strings"
	"time"

	"github.com/twmb/avro"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr"
)

//go:embed order.avsc
var orderSchema string

type order struct {
	Item     string `avro:"item"`
	Quantity int32  `avro:"quantity"`
}

// header writes and reads the five bytes before a value, which hold its schema's id.
var header sr.ConfluentHeader

func main() {
	brokers := flag.String("brokers", "localhost:9092", "the gateways' addresses, separated by commas")
	registry := flag.String("registry", "http://localhost:8080/registry", "the schema registry")
	topic := flag.String("topic", "orders", "the topic to write to")
	flag.Parse()
	if err := run(strings.Split(*brokers, ","), *registry, *topic); err != nil {
		log.Fatal(err)
	}
}

func run(brokers []string, registryURL, topic string) error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	registry, err := sr.NewClient(sr.URLs(registryURL))
	if err != nil {
		return err
	}
	client, err := kgo.NewClient(kgo.SeedBrokers(brokers...), kgo.AllowAutoTopicCreation(), kgo.ProducerBatchCompression(kgo.NoCompression()))
	if err != nil {
		return err
	}
	defer client.Close()

	value, err := encode(ctx, registry, topic+"-value", order{Item: "tea", Quantity: 2})
	if err != nil {
		return err
	}
	sent, err := client.ProduceSync(ctx, &kgo.Record{Topic: topic, Value: value}).First()
	if err != nil {
		return err
	}

	client.AddConsumePartitions(map[string]map[int32]kgo.Offset{topic: {sent.Partition: kgo.NewOffset().AtStart()}})
	writers := writerSchemas{registry, map[int]*avro.Schema{}}
	for {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return err
		}
		for record := range fetches.RecordsAll() {
			o, err := writers.decode(ctx, record.Value)
			if err != nil {
				return fmt.Errorf("offset %d: %w", record.Offset, err)
			}
			fmt.Printf("%d of %s\n", o.Quantity, o.Item)
			if record.Offset >= sent.Offset {
				return nil
			}
		}
	}
}

// encode registers the schema, which adds no version if the subject has it, and fails if it is not compatible with the subject's.
// A program that writes many records registers it once.
func encode(ctx context.Context, registry *sr.Client, subject string, o order) ([]byte, error) {
	registered, err := registry.CreateSchema(ctx, subject, sr.Schema{Schema: orderSchema})
	if err != nil {
		return nil, err
	}
	schema, err := avro.Parse(orderSchema)
	if err != nil {
		return nil, err
	}
	value, err := header.AppendEncode(nil, registered.ID, nil)
	if err != nil {
		return nil, err
	}
	return schema.AppendEncode(value, &o)
}

// writerSchemas decodes each record with the schema that wrote it, which may be older or newer than this program's.
type writerSchemas struct {
	registry *sr.Client
	byID     map[int]*avro.Schema
}

func (w writerSchemas) decode(ctx context.Context, value []byte) (o order, _ error) {
	id, payload, err := header.DecodeID(value)
	if err != nil {
		return o, err
	}
	if w.byID[id] == nil {
		found, err := w.registry.SchemaByID(ctx, id)
		if err != nil {
			return o, err
		}
		if w.byID[id], err = avro.Parse(found.Schema); err != nil {
			return o, err
		}
	}
	_, err = w.byID[id].Decode(payload, &o)
	return o, err
}
