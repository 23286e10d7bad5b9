package avro

import (
	"bytes"
	"compress/flate"
	"errors"
	"fmt"
	"io"

	"github.com/silt/silt/internal/schema"
	"github.com/silt/silt/internal/schema/internal/jsontree"
	"github.com/silt/silt/internal/schema/internal/walk"
)

const (
	containerMagic = "Obj\x01"
	syncBytes      = 16
	maxBlockBytes  = 64 << 20
)

// ReadContainer calls visit with each value of an object container file, as Decode would return it. It reads only files whose codec is
// null or deflate, and whose values take a byte at least.
func ReadContainer(file []byte, visit func(json []byte) error) error {
	rest, isContainer := bytes.CutPrefix(file, []byte(containerMagic))
	if !isContainer {
		return errors.New("it is not an Avro file")
	}
	d := decoder{rest: rest}
	header := d.containerHeader()
	marker := d.take(syncBytes, nil)
	if d.err != nil {
		return d.err
	}
	s, err := Parse(schema.Source{Text: header["avro.schema"]})
	for err == nil && len(d.rest) > 0 {
		count := d.varint(nil)
		block := d.take(d.varint(nil), nil)
		if !bytes.Equal(d.take(syncBytes, nil), marker) {
			return errors.New("a block is cut short or damaged")
		}
		if block, err = inflate(header["avro.codec"], block); err == nil {
			err = s.readBlock(block, count, visit)
		}
	}
	return err
}

func (d *decoder) containerHeader() map[string]string {
	header := map[string]string{}
	for count := d.varint(nil); count != 0 && d.err == nil; count = d.varint(nil) {
		if count < 0 { // The size of the entries follows.
			count = -count
			d.varint(nil)
		}
		for ; count > 0 && d.err == nil; count-- {
			key := d.text(nil)
			header[key] = string(d.take(d.varint(nil), nil))
		}
	}
	return header
}

func inflate(codec string, block []byte) ([]byte, error) {
	switch codec {
	case "", "null":
		return block, nil
	case "deflate":
		return io.ReadAll(io.LimitReader(flate.NewReader(bytes.NewReader(block)), maxBlockBytes))
	}
	return nil, fmt.Errorf("the codec %.40q cannot be read", codec)
}

func (s *Schema) readBlock(block []byte, count int64, visit func(json []byte) error) error {
	if count > int64(len(block)) {
		return errors.New("a block has fewer bytes than values")
	}
	for range count {
		d := decoder{rest: block, budget: walk.ForValue(len(block))}
		v := d.decode(s.root, nil)
		if d.err != nil {
			return d.err
		}
		if err := visit(jsontree.Append(nil, v)); err != nil {
			return err
		}
		block = d.rest
	}
	return nil
}
