package workloads

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"time"

	"github.com/google/uuid"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr"

	"github.com/silt/silt/bench/report"
	"github.com/silt/silt/bench/rig"
	"github.com/silt/silt/internal/schema"
)

const (
	ordersTopic = "orders"
	orderBytes  = 1024

	orderSchema = `{"type":"record","name":"Order","fields":[
{"name":"id","type":{"type":"string","logicalType":"uuid"}},
{"name":"placed","type":{"type":"long","logicalType":"timestamp-millis"}},
{"name":"status","type":{"type":"enum","name":"Status","symbols":["PLACED","PAID","SHIPPED","RETURNED"]}},
{"name":"gift","type":"boolean"},
{"name":"coupon","type":["null","string"]},
{"name":"customer","type":{"type":"record","name":"Customer","fields":[
 {"name":"id","type":"long"},{"name":"name","type":"string"},{"name":"street","type":"string"},{"name":"city","type":"string"},
 {"name":"latitude","type":"double"},{"name":"longitude","type":"double"}]}},
{"name":"items","type":{"type":"array","items":{"type":"record","name":"Item","fields":[
 {"name":"product","type":"long"},{"name":"title","type":"string"},{"name":"quantity","type":"int"},
 {"name":"price","type":{"type":"bytes","logicalType":"decimal","precision":12,"scale":2}}]}}},
{"name":"labels","type":{"type":"map","values":"string"}},
{"name":"signature","type":"bytes"},
{"name":"note","type":"string"}]}`

	// Undecodable records are rows too, so the trial ends, and then fails on their count.
	allInTable       = `SELECT coalesce(sum(row_count), 0) >= $1 FROM iceberg_tables`
	selectTableCount = `SELECT row_count, undecodable FROM iceberg_tables`
)

// iceberg is the trial of turning a backlog of Avro records into a table.
type iceberg struct {
	partitions int32
	count      int64
}

func (t iceberg) String() string {
	return fmt.Sprintf("One core turns %.1f GiB of 1 KiB Avro records in %d partitions into a table", float64(t.count*orderBytes)/gib, t.partitions)
}

func (iceberg) layout() report.Layout {
	return report.Layout{
		Columns: []report.Column{
			{Title: "MiB/s"}, {Title: "MiB per CPU second"}, {Title: "peak memory, MiB"}, {Title: "Parquet bytes / value bytes", Decimals: 2},
		},
		Notes: "The time runs from the start of the process to the commit of the last row. The catalog then counted one row for each record, and none that was undecodable.",
	}
}

func (t iceberg) run(ctx context.Context, cl *rig.Cluster) (_ []float64, err error) {
	if err := t.write(ctx, cl); err != nil {
		return nil, err
	}
	writer, began, err := cl.StartTables(ctx)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, writer.Stop()) }()
	waiting, cancel := context.WithTimeout(ctx, rig.PollTimeout+time.Duration(t.count)*time.Millisecond)
	defer cancel()
	if err := cl.Until(waiting, allInTable, t.count); err != nil {
		return nil, fmt.Errorf("%w\n%s", err, writer.Log())
	}
	elapsed := time.Since(began)
	cost, usage := rig.Component{Name: "silt-tables", PID: writer.PID()}.Usage()
	var rows, undecodable int64
	var parquet float64
	err = errors.Join(usage, cl.SQL.QueryRow(ctx, selectTableCount).Scan(&rows, &undecodable),
		writer.Scrape(ctx, map[string]*float64{`silt_table_written_bytes_total{kind="append"}`: &parquet}))
	if err == nil && (rows != t.count || undecodable > 0) {
		err = fmt.Errorf("the table has %d rows for %d records, and %d are undecodable", rows, t.count, undecodable)
	}
	bytes := float64(t.count * orderBytes)
	return []float64{bytes / mib / elapsed.Seconds(), bytes / mib / cost.CPUSeconds, cost.PeakMiB, parquet / bytes}, err
}

func (t iceberg) write(ctx context.Context, cl *rig.Cluster) error {
	configs := map[string]*string{"iceberg.mode": new("schema")}
	if err := createTopicWith(ctx, cl.Addr(), ordersTopic, t.partitions, configs); err != nil {
		return fmt.Errorf("create the topic: %w", err)
	}
	id, err := registerOrders(ctx, cl.Gateway.HTTP())
	if err != nil {
		return fmt.Errorf("register the schema: %w", err)
	}
	client, err := newProducer(cl.Addr(), ordersTopic)
	if err != nil {
		return err
	}
	defer client.Close()
	if err := produceAll(ctx, client, t.count, newOrders(id).next); err != nil {
		return err
	}
	return cl.AwaitDue(ctx, t.count)
}

func registerOrders(ctx context.Context, gateway string) (int32, error) {
	client, err := sr.NewClient(sr.URLs("http://" + gateway + "/registry"))
	if err != nil {
		return 0, err
	}
	registered, err := client.CreateSchema(ctx, ordersTopic+"-value", sr.Schema{Schema: orderSchema})
	return int32(registered.ID), err
}

// orders makes records of orderSchema, of which no two are alike. Their ids and numbers are random,
// and their text is drawn evenly from a vocabulary of random words, which compresses less than prose does.
type orders struct {
	*rand.Rand
	schemaID   int32
	vocabulary []string
	value      []byte
}

func newOrders(schemaID int32) *orders {
	o := &orders{Rand: rand.New(rand.NewPCG(1, 1)), schemaID: schemaID, vocabulary: make([]string, 20_000)}
	for i := range o.vocabulary {
		word := make([]byte, 3+o.IntN(8))
		for j := range word {
			word[j] = byte('a' + o.IntN(26))
		}
		o.vocabulary[i] = string(word)
	}
	return o
}

func (o *orders) next(int64) *kgo.Record {
	o.value = append(make([]byte, 0, orderBytes), schema.Frame(o.schemaID, nil)...)
	id := uuid.UUID(o.noise(16)).String()
	o.text(id)
	o.long(time.Now().UnixMilli())
	o.long(o.Int64N(4))
	o.value = append(o.value, byte(o.IntN(2)))
	if o.long(o.Int64N(2)) == 1 {
		o.words(10)
	}
	o.customer()
	for range o.long(1 + o.Int64N(7)) {
		o.long(o.Int64N(1e6))
		o.words(20 + o.IntN(30))
		o.long(1 + o.Int64N(5))
		o.text(string(binary.BigEndian.AppendUint32(nil, o.Uint32N(1e5))))
	}
	o.long(0)
	o.long(3)
	for _, label := range []string{"channel", "campaign", "warehouse"} {
		o.text(label)
		o.text(o.vocabulary[o.IntN(100)])
	}
	o.long(0)
	o.text(string(o.noise(64)))
	o.words(orderBytes - len(o.value) - 2) // Its length takes two bytes.
	return &kgo.Record{Key: []byte(id), Value: o.value}
}

func (o *orders) customer() {
	o.long(o.Int64N(1e9))
	o.words(10 + o.IntN(15))
	o.words(15 + o.IntN(20))
	o.text(o.vocabulary[o.IntN(1000)])
	for range 2 {
		o.value = binary.LittleEndian.AppendUint64(o.value, math.Float64bits(o.Float64()*90))
	}
}

func (o *orders) long(n int64) int64 {
	o.value = binary.AppendVarint(o.value, n)
	return n
}

func (o *orders) text(text string) {
	o.long(int64(len(text)))
	o.value = append(o.value, text...)
}

func (o *orders) words(bytes int) {
	o.long(int64(bytes))
	end := len(o.value) + bytes
	for len(o.value) < end {
		o.value = append(append(o.value, o.vocabulary[o.IntN(len(o.vocabulary))]...), ' ')
	}
	o.value = o.value[:end]
}

// noise returns random bytes, of a count that is a multiple of 8.
func (o *orders) noise(bytes int) (noise []byte) {
	for len(noise) < bytes {
		noise = binary.LittleEndian.AppendUint64(noise, o.Uint64())
	}
	return noise
}
