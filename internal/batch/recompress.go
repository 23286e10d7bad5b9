package batch

import (
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
)

// recompress returns a new batch that has the same records in the topic's codec.
// As on Kafka, the new batch must also be within max.message.bytes.
func (b Batch) recompress(rules Rules) (recompressed Batch, err error) {
	err = withWorkspace(rules.room(), func(w *workspace) (err error) {
		records := []byte(b[HeaderSize:])
		if b.Codec() != Uncompressed {
			if records, err = w.decompress(b.Codec(), records, currentMagic); err != nil {
				return err
			}
		}
		if recompressed, err = w.encoders.appendCompressed(slices.Clone(b[:HeaderSize]), rules.Codec, records); err != nil {
			return fmt.Errorf("compress %v: %w", rules.Codec, err)
		}
		return nil
	})
	if err != nil {
		return nil, asRefusal(err, rules.room())
	}
	if len(recompressed) > rules.MaxBytes {
		return nil, refuse(kerr.MessageTooLarge,
			"under compression.type=%v the batch has %d bytes, and max.message.bytes is %d", rules.Codec, len(recompressed), rules.MaxBytes)
	}
	recompressed.setInt16(attributesAt, b.attributes()&^codecMask|int16(rules.Codec))
	recompressed.seal()
	return recompressed, nil
}
