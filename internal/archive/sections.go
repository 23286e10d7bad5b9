package archive

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
)

// These bound what a decoded object takes beyond its content.
const (
	maxSections  = 4096
	maxColumns   = 128
	maxNameBytes = math.MaxUint8
)

func (s Section) validate() error {
	badName := func(name string) bool { return name == "" || len(name) > maxNameBytes }
	switch {
	case badName(s.Table), slices.ContainsFunc(s.Columns, func(c Column) bool { return badName(c.Name) || badName(c.Type) }):
		return fmt.Errorf("a name or a type is empty or longer than %d bytes", maxNameBytes)
	case len(s.Columns) == 0, len(s.Columns) > maxColumns, len(s.Key) > len(s.Columns):
		return fmt.Errorf("it has %d columns and %d in its key", len(s.Columns), len(s.Key))
	case slices.ContainsFunc(s.Key, func(column int) bool { return column < 0 || column >= len(s.Columns) }):
		return errors.New("its key names a column that it does not have")
	}
	return nil
}

// count checks the section, and counts its rows and its deleted keys.
func (s *Section) count() error {
	err := s.validate()
	if err == nil {
		var rowsFit, keysFit bool
		s.Rows.count, rowsFit = countRows(s.Rows.data, len(s.Columns))
		s.Deleted.count, keysFit = countRows(s.Deleted.data, len(s.Key))
		if !rowsFit || !keysFit {
			err = errors.New("a row or a deleted key does not fit its columns")
		}
	}
	if err != nil {
		return fmt.Errorf("the section of table %.64q: %w", s.Table, err)
	}
	return nil
}

// packSections refuses whatever unpackSections would refuse, so that no object is written that cannot be read.
func packSections(sections []Section) ([]byte, error) {
	size := 0
	for _, s := range sections {
		if err := s.count(); err != nil {
			return nil, err
		}
		size += s.Size()
	}
	if size > MaxContentBytes || len(sections) > maxSections {
		return nil, fmt.Errorf("%d bytes in %d sections: %w", size, len(sections), ErrTooLarge)
	}
	const usualOverhead = 512
	out := make([]byte, 0, size+len(sections)*usualOverhead)
	for _, s := range sections {
		out = append(appendText(out, s.Table), byte(len(s.Columns)))
		for _, column := range s.Columns {
			out = appendText(appendText(out, column.Name), column.Type)
		}
		out = append(out, byte(len(s.Key)))
		for _, column := range s.Key {
			out = append(out, byte(column))
		}
		for _, rows := range []Rows{s.Deleted, s.Rows} {
			out = append(binary.BigEndian.AppendUint32(out, uint32(len(rows.data))), rows.data...)
		}
	}
	if len(out) > MaxContentBytes {
		return nil, fmt.Errorf("%d bytes: %w", len(out), ErrTooLarge)
	}
	return out, nil
}

func appendText(out []byte, text string) []byte {
	return append(append(out, byte(len(text))), text...)
}

func unpackSections(content []byte) ([]Section, error) {
	var sections []Section
	for in := (cursor{rest: content}); len(in.rest) > 0; {
		if len(sections) == maxSections {
			return nil, fmt.Errorf("it has more than %d sections", maxSections)
		}
		s := Section{Table: in.text()}
		for range in.integer(1) {
			s.Columns = append(s.Columns, Column{Name: in.text(), Type: in.text()})
		}
		for range in.integer(1) {
			s.Key = append(s.Key, int(in.integer(1)))
		}
		s.Deleted.data = in.bytes(in.uint32())
		s.Rows.data = in.bytes(in.uint32())
		if in.short {
			return nil, errors.New("it ends inside a section")
		}
		if err := s.count(); err != nil {
			return nil, err
		}
		sections = append(sections, s)
	}
	return sections, nil
}
