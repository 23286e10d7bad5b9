package batch

import (
	"hash/crc32"

	"github.com/twmb/franz-go/pkg/kerr"
)

// minMessageSize is the size of a message of format 0 with a null key and value. No entry of any format is smaller.
const minMessageSize = 26

// message is an entry of a message set, which is what formats 0 and 1 have in place of a batch:
//
//	offset (8), length (4), CRC32 (4), magic (1), attributes (1), timestamp (8, in format 1), key, value
//
// The key and the value are a 4-byte length, -1 for null, and that many bytes.
// A compressed message is a wrapper, whose value is another message set.
type message struct {
	offset     int64 // In a producer's request it means nothing.
	magic      byte
	appendTime bool // The broker set the timestamp.
	codec      Codec
	timestamp  int64
	key, value []byte
}

func isMessageSet(records []byte) bool {
	return len(records) > magicAt && records[magicAt] < currentMagic
}

// eachMessage checks the messages of a set, and visits each in turn. It does not open wrappers.
func eachMessage(set []byte, visit func(message) error) error {
	for s := (scanner{rest: set}); len(s.rest) > 0; {
		offset := int64(s.bigEndian(8))
		entry := s.take(int(s.bigEndian(4)))
		if s.failed {
			return refuse(kerr.CorruptMessage, "the message set ends inside a message")
		}
		m, err := parseMessage(entry)
		if err != nil {
			return err
		}
		m.offset = offset
		if err := visit(m); err != nil {
			return err
		}
	}
	return nil
}

// parseMessage parses and checks one message. entry begins at the message's CRC.
func parseMessage(entry []byte) (message, error) {
	s := scanner{rest: entry}
	if crc := uint32(s.bigEndian(4)); crc != crc32.ChecksumIEEE(s.rest) {
		return message{}, refuse(kerr.CorruptMessage, "a message does not match its CRC")
	}
	m := message{timestamp: none}
	m.magic = byte(s.bigEndian(1))
	attributes := s.bigEndian(1)
	m.codec = Codec(attributes & codecMask)
	if m.magic == 1 {
		m.appendTime = attributes&logAppendTimeFlag != 0
		m.timestamp = int64(s.bigEndian(8))
	}
	m.key = takeNullable(&s)
	m.value = takeNullable(&s)

	switch {
	case m.magic >= currentMagic:
		return message{}, refuse(kerr.InvalidRecord, "a message set cannot hold format %d", m.magic)
	case s.failed || len(s.rest) > 0:
		return message{}, refuse(kerr.CorruptMessage, "a message's fields do not add up to its length")
	case m.codec > LZ4:
		return message{}, refuse(kerr.UnsupportedCompressionType, "format %d has no %v", m.magic, m.codec)
	}
	return m, nil
}

func takeNullable(s *scanner) []byte {
	size := int32(s.bigEndian(4))
	if size == none {
		return nil
	}
	return s.take(int(size))
}
