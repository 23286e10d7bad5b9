package records

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/internal/batch"
	"github.com/silt/silt/internal/schema"
	"github.com/silt/silt/internal/serde"
)

// stringRegistry has Avro's string under every id and GUID.
type stringRegistry struct {
	serde.Registry
	asked func() error
}

func (r stringRegistry) ByID(context.Context, int32) (schema.Source, error) {
	return schema.Source{Format: schema.Avro, Text: `"string"`}, r.asked()
}

func (r stringRegistry) IDOf(context.Context, uuid.UUID) (int32, error) { return 7, r.asked() }

// searchFramed searches a batch that names so many schemas by id, and then one by a GUID in a header.
func searchFramed(t *testing.T, ids int32, answer error) (_ Page, _ *Decoding, lookups int) {
	t.Helper()
	var builder batch.Builder
	for id := range ids {
		builder.Add(kmsg.Record{Value: schema.Frame(id+1, []byte("\x06jam"))}, 1<<20)
	}
	builder.Add(kmsg.Record{Value: []byte("\x06tea"), Headers: []kmsg.Header{{Key: serde.ValueHeader, Value: []byte("\x01sixteen bytes ..")}}}, 1<<20)
	f := newFakeTopic(1, 1, 0)
	var only placed
	only.Batch = builder.Batch(1)
	f.batches[0], f.partitions[0].Log.Head = []placed{only}, only.End()
	browser := f.browser()
	decoding := NewDecoding(stringRegistry{asked: func() error {
		if !browser.unpacking.TryLock() {
			t.Fatal("other pages wait while a schema is looked up")
		}
		defer browser.unpacking.Unlock()
		lookups++
		return answer
	}}, time.Hour)
	page, err := browser.Read(t.Context(), f.partitions, Query{Filter: NewFilter("", `"tea"`), View: Excerpt(Guessed).Decoding(decoding), Limit: 5}, Step{})
	if err != nil {
		t.Fatal(err)
	}
	return page, decoding, lookups
}

func TestSchemasAreLoadedBetweenTheReadingsOfABatch(t *testing.T) {
	page, decoding, _ := searchFramed(t, maxLacking, nil)
	if len(page.Records) != 1 || page.Records[0].Value.Text() != `"tea"` || page.Effort.Records != maxLacking+1 || decoding.Failure != nil {
		t.Fatalf("got %+v, %v", page, decoding.Failure)
	}
}

func TestASearchThatLacksSchemasStopsAskingAndSaysSo(t *testing.T) {
	if _, decoding, lookups := searchFramed(t, 10*maxLacking, nil); !errors.Is(decoding.Failure, errManySchemas) || lookups > maxReadings*maxLacking {
		t.Errorf("with too many schemas: %v after %d lookups", decoding.Failure, lookups)
	}
	if _, decoding, lookups := searchFramed(t, 3, errBroken); !errors.Is(decoding.Failure, errBroken) || lookups != 1 {
		t.Errorf("with a failing registry: %v after %d lookups", decoding.Failure, lookups)
	}
}
