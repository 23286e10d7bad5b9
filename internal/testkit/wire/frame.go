package wire

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Frame encodes req, at the version set in it, with its size and header.
func Frame(req kmsg.Request, correlationID int32, clientID string) []byte {
	return kmsg.NewRequestFormatter(kmsg.FormatterClientID(clientID)).AppendRequest(nil, req, correlationID)
}

// Sized puts the size before payload, which makes a frame of any bytes.
func Sized(payload []byte) []byte {
	return append(binary.BigEndian.AppendUint32(nil, uint32(len(payload))), payload...)
}

// Decode reads a frame from ReadFrame into resp, at the version set in resp.
func Decode(frame []byte, correlationID int32, resp kmsg.Response) error {
	header := binary.BigEndian.AppendUint32(nil, uint32(correlationID))
	// ApiVersions keeps the oldest header, which a client can read before it knows the broker's versions.
	if resp.IsFlexible() && resp.Key() != kmsg.ApiVersions.Int16() {
		header = append(header, 0) // No tagged fields.
	}
	body, ok := bytes.CutPrefix(frame, header)
	if !ok {
		return fmt.Errorf("the response's header is %x, want %x", frame[:min(len(frame), len(header))], header)
	}
	if err := resp.ReadFrom(body); err != nil {
		return err
	}
	// kmsg ignores bytes that are left over, which would hide a response encoded at the wrong version.
	if len(resp.AppendTo(nil)) < len(body) {
		return errors.New("the response has bytes left over")
	}
	return nil
}
