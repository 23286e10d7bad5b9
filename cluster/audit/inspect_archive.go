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
	id, incarnation, asOf := hexID(uint64(i.ID)), hexID(uint64(i.Incarnation)), i.Time.Format(time.RFC3339Nano)
	f := fields{
		"number": i.Number, "id": id, "bytes": len(data), "cluster": uuidText(i.Cluster[:]), "schema": i.Schema,
		"incarnation": incarnation, "time": asOf,
	}
	chain := "begins a new chain"
	if i.Previous != 0 {
		f["previous"] = hexID(uint64(i.Previous))
		chain = "follows the increment with id " + hexID(uint64(i.Previous))
	}
	in.print("increment", f, "archive increment %d: id %s, %d bytes\n  cluster %s, schema %d, incarnation %s, as of %s\n  %s",
		i.Number, id, len(data), uuidText(i.Cluster[:]), i.Schema, incarnation, asOf, chain)
	if c := i.Checkpoint; c != nil {
		in.print("checkpoint", fields{"id": hexID(uint64(c.ID)), "after_increment": c.Base, "parts": c.Parts, "first_part": c.Part(0).Key()},
			"  completes checkpoint %s: begun after increment %d, %d parts from %s", hexID(uint64(c.ID)), c.Base, c.Parts, c.Part(0).Key())
	}
	in.sections(i.Sections)
	return nil
}

func (in *inspector) part(data []byte) error {
	p, err := archive.DecodePart(data)
	if err != nil {
		return err
	}
	checkpoint, note := hexID(uint64(p.Checkpoint)), ""
	if p.Changes {
		note = "\n  holds changes that were made while the rows were copied"
	}
	in.print("part", fields{
		"checkpoint": checkpoint, "part": p.Index, "bytes": len(data), "cluster": uuidText(p.Cluster[:]), "schema": p.Schema,
		"after_increment": p.Base, "changes": p.Changes,
	}, "archive checkpoint %s, part %d: %d bytes\n  cluster %s, schema %d, begun after increment %d%s",
		checkpoint, p.Index, len(data), uuidText(p.Cluster[:]), p.Schema, p.Base, note)
	in.sections(p.Sections)
	return nil
}

func (in *inspector) sections(sections []archive.Section) {
	for _, s := range sections {
		in.print("table", fields{"table": s.Table, "rows": s.Rows.Len(), "deleted": s.Deleted.Len(), "bytes": s.Size()},
			"  table %q: %d rows, %d deleted, %d bytes", s.Table, s.Rows.Len(), s.Deleted.Len(), s.Size())
		if !in.Records {
			continue
		}
		for key := range s.Deleted.All() {
			text := keyText(s, func(place int) []byte { return key[place] })
			in.print("deleted", fields{"table": s.Table, "key": text}, "    deleted: %s", text)
		}
		for row := range s.Rows.All() {
			text := keyText(s, func(place int) []byte { return row[s.Key[place]] })
			in.print("row", fields{"table": s.Table, "key": text}, "    row: %s", text)
		}
	}
}

// keyText describes a key. It gets each value by its place in the key.
func keyText(s archive.Section, value func(place int) []byte) string {
	columns := make([]string, len(s.Key))
	for place, index := range s.Key {
		column := s.Columns[index]
		columns[place] = fmt.Sprintf("%q %s", column.Name, valueText(column.Type, value(place)))
	}
	return strings.Join(columns, ", ")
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

func hexID(id uint64) string { return fmt.Sprintf("%016x", id) }

// uuidText writes an id as Kafka does.
func uuidText(id []byte) string { return base64.RawURLEncoding.EncodeToString(id) }
