package client

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/silt/silt/cmd/silt/internal/client/lines"
	"github.com/silt/silt/cmd/silt/internal/client/topic"
	"github.com/silt/silt/internal/serde"
	"github.com/silt/silt/internal/show"
)

// maxComplaints is how many keys and values that cannot be decoded are named on standard error.
const maxComplaints = 20

// A recordDecoder decodes the records of one silt consume.
type recordDecoder struct {
	decodePart func(serde.Part) (serde.Decoded, error)
	showsKeys  bool
	last       lines.Decoded // A search and then the printer ask about the same record.
	complaints []string
}

// newDecoder returns nil without --decode.
func (c *ConsumeCommand) newDecoder(ctx context.Context, k *kafka) (*recordDecoder, error) {
	if !c.Decode {
		return nil, nil
	}
	r, err := c.openRegistry(ctx, k)
	if err != nil {
		return nil, err
	}
	decoder := serde.NewDecoder(r)
	return &recordDecoder{
		showsKeys: c.JSON || c.KeySeparator != "" || c.Key != nil,
		decodePart: func(part serde.Part) (serde.Decoded, error) {
			decoded, err := decoder.Decode(ctx, part)
			if err != nil && ctx.Err() != nil {
				return decoded, topic.ErrInterrupted
			}
			return decoded, r.Explain(err)
		},
	}, nil
}

// decode fails only if the registry does. What is wrong with the record itself is in the result.
func (d *recordDecoder) decode(r *kgo.Record) (_ lines.Decoded, err error) {
	if d.last.Record == r {
		return d.last, nil
	}
	decoded := lines.Decoded{Record: r}
	key := partOf(r, r.Key, serde.KeyHeader)
	if _, named := key.Name(); named && d.showsKeys { // It is usual for keys to be plain where values have a schema.
		if decoded.Key, err = d.part(r, "key", key); err != nil {
			return decoded, err
		}
	}
	if r.Value != nil {
		if decoded.Value, err = d.part(r, "value", partOf(r, r.Value, serde.ValueHeader)); err != nil {
			return decoded, err
		}
	}
	d.last = decoded
	return decoded, nil
}

func partOf(r *kgo.Record, data []byte, header string) serde.Part {
	part := serde.Part{Data: data}
	for _, h := range r.Headers {
		if h.Key == header {
			part.Header = h.Value
		}
	}
	return part
}

func (d *recordDecoder) part(r *kgo.Record, name string, part serde.Part) (serde.Decoded, error) {
	decoded, err := d.decodePart(part)
	if decoded.Problem != "" {
		d.complain(fmt.Sprintf("The %s at offset %d of partition %d cannot be decoded: %s.", name, r.Offset, r.Partition, decoded.Problem))
	}
	return decoded, err
}

// complain says each thing once, although --last reads some records twice.
func (d *recordDecoder) complain(text string) {
	if len(d.complaints) > maxComplaints || slices.Contains(d.complaints, text) {
		return
	}
	d.complaints = append(d.complaints, text)
	if len(d.complaints) > maxComplaints {
		text = "More records cannot be decoded. They are not named here, but --json marks each."
	}
	fmt.Fprintln(os.Stderr, show.Line(text))
}

// before returns a sink that decodes records and prints them. With a nil decoder, that is the printer itself.
func (d *recordDecoder) before(printer *lines.Printer) topic.Sink {
	if d == nil {
		return printer
	}
	return decodingSink{printer, d}
}

type decodingSink struct {
	*lines.Printer
	decoder *recordDecoder
}

func (s decodingSink) Add(r *kgo.Record) error {
	decoded, err := s.decoder.decode(r)
	if err != nil {
		return errors.Join(err, s.Flush()) // Otherwise the output could end in half a line.
	}
	return s.AddDecoded(decoded)
}
