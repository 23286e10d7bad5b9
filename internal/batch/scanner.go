package batch

// scanner cuts fixed-size fields off untrusted bytes. It remembers a failure, so that one check covers many fields.
type scanner struct {
	rest   []byte
	failed bool
}

// take cuts off the next size bytes. If there are not that many, it marks the scanner as failed and returns nil.
func (s *scanner) take(size int) []byte {
	if size < 0 || size > len(s.rest) {
		s.rest, s.failed = nil, true
		return nil
	}
	taken := s.rest[:size]
	s.rest = s.rest[size:]
	return taken
}

func (s *scanner) bigEndian(size int) (v uint64) {
	for _, b := range s.take(size) {
		v = v<<8 | uint64(b)
	}
	return v
}

func (s *scanner) littleEndian(size int) (v uint64) {
	for i, b := range s.take(size) {
		v |= uint64(b) << (8 * i)
	}
	return v
}
