package audit

import (
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/silt/silt/internal/archive"
)

func (in *inspector) increment(data []byte) error {
	i, err := archive.DecodeIncrement(data)
	if err != nil {
		return err
	}
	fmt.Fprintf(in.w, "archive increment %d: id %016x, %d bytes\n", i.Number, uint64(i.ID), len(data))
	fmt.Fprintf(in.w, "  cluster %s, schema %d, incarnation %016x, as of %s\n",
		uuidText(i.Cluster[:]), i.Schema, uint64(i.Incarnation), i.Time.Format(time.RFC3339Nano))
	if i.Previous == 0 {
		fmt.Fprintln(in.w, "  begins a new chain")
	} else {
		fmt.Fprintf(in.w, "  follows the increment with id %016x\n", uint64(i.Previous))
	}
	if c := i.Checkpoint; c != nil {
		fmt.Fprintf(in.w, "  completes checkpoint %016x: begun after increment %d, %d parts from %s\n", uint64(c.ID), c.Base, c.Parts, c.Part(0).Key())
	}
	in.sections(i.Sections)
	return nil
}

func (in *inspector) part(data []byte) error {
	p, err := archive.DecodePart(data)
	if err != nil {
		return err
	}
	fmt.Fprintf(in.w, "archive checkpoint %016x, part %d: %d bytes\n", uint64(p.Checkpoint), p.Index, len(data))
	fmt.Fprintf(in.w, "  cluster %s, schema %d, begun after increment %d\n", uuidText(p.Cluster[:]), p.Schema, p.Base)
	if p.Changes {
		fmt.Fprintln(in.w, "  holds changes that were made while the rows were copied")
	}
	in.sections(p.Sections)
	return nil
}

func (in *inspector) sections(sections []archive.Section) {
	for _, s := range sections {
		fmt.Fprintf(in.w, "  table %q: %d rows, %d deleted, %d bytes\n", s.Table, s.Rows.Len(), s.Deleted.Len(), s.Size())
		if !in.records {
			continue
		}
		for key := range s.Deleted.All() {
			fmt.Fprintf(in.w, "    deleted: %s\n", keyText(s, func(place int) []byte { return key[place] }))
		}
		for row := range s.Rows.All() {
			fmt.Fprintf(in.w, "    row: %s\n", keyText(s, func(place int) []byte { return row[s.Key[place]] }))
		}
	}
}

// keyText describes a key. It gets each value by its place in the key.
func keyText(s archive.Section, value func(place int) []byte) string {
	fields := make([]string, len(s.Key))
	for place, index := range s.Key {
		column := s.Columns[index]
		fields[place] = fmt.Sprintf("%q %s", column.Name, valueText(column.Type, value(place)))
	}
	return strings.Join(fields, ", ")
}

// valueText prints numbers, names and ids. Of any other value it gives only the size, because a bytea may be a password's verifier.
func valueText(columnType string, value []byte) string {
	switch {
	case value == nil:
		return "null"
	case columnType == "text":
		return strconv.Quote(string(value))
	case columnType == "uuid":
		return uuidText(value)
	case columnType == "boolean" && len(value) == 1:
		return strconv.FormatBool(value[0] != 0)
	case columnType == "smallint" && len(value) == 2:
		return fmt.Sprint(int16(binary.BigEndian.Uint16(value)))
	case columnType == "integer" && len(value) == 4:
		return fmt.Sprint(int32(binary.BigEndian.Uint32(value)))
	case columnType == "bigint" && len(value) == 8:
		return fmt.Sprint(int64At(value, 0))
	}
	return fmt.Sprintf("(%d bytes)", len(value))
}

// uuidText writes an id as Kafka does.
func uuidText(id []byte) string { return base64.RawURLEncoding.EncodeToString(id) }
