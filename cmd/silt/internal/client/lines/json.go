package lines

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/silt/silt/internal/show"
)

// A jsonRecord is a record as --json reads it.
type jsonRecord show.Record

func decodeBytes(field string, v any) ([]byte, error) {
	switch v := v.(type) {
	case nil:
		return nil, nil
	case string:
		return []byte(v), nil
	case *json.RawMessage:
		return *v, nil
	case map[string]any:
		if text, ok := v["base64"].(string); ok && len(v) == 1 {
			data, err := base64.StdEncoding.DecodeString(text)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", field, err)
			}
			return data, nil
		}
	}
	return nil, fmt.Errorf(`%s must be a string, null or {"base64": "..."}`, field)
}

func (f Format) parseJSON(line []byte) (*kgo.Record, error) {
	if !utf8.Valid(line) { // The decoder would silently replace the invalid bytes.
		return nil, errors.New(`it is not UTF-8; give other bytes as {"base64": "..."}`)
	}
	// In a compacted topic a null value deletes its key, so a value that is left out must not be taken for null.
	type absent struct{}
	j := jsonRecord{Value: absent{}}
	// What a schema will encode is kept as it is written. Go's own numbers would round a long.
	var key, value json.RawMessage
	if f.Key != nil {
		j.Key = &key
	}
	if f.Value != nil {
		j.Value = &value
	}
	decoder := json.NewDecoder(bytes.NewReader(line))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(&j)
	if mistyped, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		err = fmt.Errorf("%s cannot be this %s", strings.TrimSpace("the record "+mistyped.Field), mistyped.Value)
	}
	switch {
	case errors.Is(err, io.ErrUnexpectedEOF):
		err = errors.New("the object does not end on this line, and jq -c . joins one that has several")
	case err != nil:
	case len(bytes.TrimSpace(line[decoder.InputOffset():])) > 0:
		err = errors.New("more follows the object")
	case j.Value == absent{}, j.Value == &value && value == nil:
		err = errors.New("it has no value")
	case jsontext.Value(line).IsValid(): // IsValid also refuses two things that the decoder accepts. The next cases tell them apart.
		if err := f.checkDecoded(j); err != nil {
			return nil, err
		}
		return j.record()
	// The decoder turns half of a surrogate pair into U+FFFD, so different keys would become one.
	case jsontext.Value(line).IsValid(jsontext.AllowInvalidUTF8(true)):
		return nil, errors.New(`it has half of a surrogate pair, such as \ud83d, which is no character; give other bytes as {"base64": "..."}`)
	default: // If a field is given twice, the decoder silently keeps the last.
		return nil, errors.New("it gives a field twice")
	}
	return nil, fmt.Errorf(`%w; --json takes one {"key": "...", "value": "..."} on each line, and without it lines are sent as they are`, err)
}

func (j jsonRecord) record() (*kgo.Record, error) {
	var failed error
	decode := func(field string, v any) []byte {
		data, err := decodeBytes(field, v)
		if failed == nil {
			failed = err
		}
		return data
	}
	r := &kgo.Record{Partition: AnyPartition, Key: decode("the key", j.Key), Value: decode("the value", j.Value)}
	for _, h := range j.Headers {
		if h.Key == nil {
			return nil, errors.New(`a header has no key; each is {"key": "...", "value": "..."}`)
		}
		r.Headers = append(r.Headers, kgo.RecordHeader{Key: string(decode("a header's key", h.Key)), Value: decode("a header's value", h.Value)})
	}
	if j.Partition != nil {
		r.Partition = *j.Partition
		if r.Partition < 0 {
			return nil, errors.New("the partition cannot be negative")
		}
	}
	var err error
	r.Timestamp, err = decodeTime(j.Timestamp)
	return r, cmp.Or(failed, err)
}

// decodeTime parses a record's timestamp. If the line has none it returns the zero time, which the client replaces with the present.
func decodeTime(v any) (t time.Time, err error) {
	if v == nil || v == "" {
		return t, nil
	}
	var ok bool
	switch v := v.(type) {
	case string:
		t, ok = show.ParseTime(v, time.Local)
	case float64:
		// Read as milliseconds, these numbers are in early 1970. Read as seconds they are after 2001, so seconds were surely meant.
		if 1e9 <= v && v < 1e10 {
			return t, fmt.Errorf("the timestamp %.0f seems to count seconds; multiply it by 1000, since a number is milliseconds since 1970", v)
		}
		t, ok = time.UnixMilli(int64(v)), math.Abs(v) < math.MaxInt64
	}
	// The client counts in nanoseconds, which reach only from 1678 to 2262.
	if !ok || !time.Unix(0, t.UnixNano()).Equal(t) {
		return t, fmt.Errorf("the timestamp %.40q is not a time such as 2026-01-31T09:30:00Z, nor a number of milliseconds since 1970", fmt.Sprint(v))
	}
	return t, nil
}
