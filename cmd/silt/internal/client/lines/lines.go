// Package lines turns records into lines of text and back, for silt consume and silt produce.
package lines

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/silt/silt/internal/serde"
	"github.com/silt/silt/internal/show"
)

// AnyPartition is a record's partition if its line names none.
const AnyPartition = -1

// ErrTooLong means that a line is longer than the limit that was given to [Format.Read].
var ErrTooLong = errors.New("the line is too long")

// errOnlyCR means that the input's lines seem to end in carriage returns alone, as they do from an old Mac or in some spreadsheets'
// exports. All of it would otherwise become a single record.
var errOnlyCR = errors.New(`the input has carriage returns and no newline; if they end its lines, pipe it through tr '\r' '\n'`)

var errArray = errors.New(`it begins a JSON array; jq -c '.[]' puts each element on a line of its own, as --json needs`)

// A Format says what a line holds. The zero Format is the value alone.
type Format struct {
	JSON         bool
	KeySeparator string
	Key, Value   Encoder // If one is set, that part of a line is JSON, and is stored as the encoder writes it.
}

// A Line is one line of input: its number, and either its record or the reason why it has none.
type Line struct {
	Number int
	Record *kgo.Record
	Err    error
}

// Read yields each line as soon as it has ended, and stops after one that has an error.
func (f Format) Read(input io.Reader, maxBytes int) iter.Seq[Line] {
	return func(yield func(Line) bool) {
		scanner := bufio.NewScanner(asUTF8(input))
		scanner.Buffer(nil, maxBytes)
		number := 1
		scanner.Split(func(data []byte, atEOF bool) (int, []byte, error) {
			text := withoutMarks(data)
			// Refuse an array at its first bytes. Its line may be very long, and would be reported as too long instead.
			if f.JSON && bytes.HasPrefix(bytes.TrimLeft(text, " \t"), []byte("[")) {
				return 0, nil, errArray
			}
			// After a failed read, what is left is only part of a line, so do not treat it as the last line.
			advance, line, err := bufio.ScanLines(text, atEOF && scanner.Err() == nil)
			if advance == 0 {
				return 0, nil, err
			}
			if number == 1 && bytes.Contains(line, []byte("\r")) && text[advance-1] != '\n' {
				return 0, nil, errOnlyCR
			}
			return len(data) - len(text) + advance, line, err
		})
		for ; scanner.Scan(); number++ {
			if f.skips(scanner.Bytes()) {
				continue
			}
			record, err := f.parse(bytes.Clone(scanner.Bytes()))
			if !yield(Line{number, record, err}) || err != nil {
				return
			}
		}
		if err := scanner.Err(); errors.Is(err, bufio.ErrTooLong) {
			yield(Line{Number: number, Err: ErrTooLong})
		} else if err != nil {
			yield(Line{Number: number, Err: err})
		}
	}
}

// withoutMarks drops the byte order marks that begin a line. Any line can have them if the input is several files joined.
func withoutMarks(line []byte) []byte { return bytes.TrimLeft(line, "\ufeff") }

// skips reports whether a line is to be left out. A blank line is a value like any other, but it is left out when lines hold JSON or
// a key and a value.
func (f Format) skips(line []byte) bool {
	if f.JSON || f.Value != nil {
		return len(bytes.TrimSpace(line)) == 0
	}
	return f.KeySeparator != "" && len(bytes.Trim(line, " ")) == 0
}

// asUTF8 decodes input that begins with a UTF-16 byte order mark, and leaves other input as it is. It checks the first byte itself,
// because the decoder waits for three bytes and a line typed at a terminal may be shorter.
func asUTF8(input io.Reader) io.Reader {
	first := make([]byte, 1)
	n, err := io.ReadFull(input, first)
	if errors.Is(err, io.EOF) { // Do not read again: a terminal reports its end only once.
		return bytes.NewReader(nil)
	}
	input = io.MultiReader(bytes.NewReader(first[:n]), input)
	if first[0] < 0xef {
		return input
	}
	return transform.NewReader(input, unicode.BOMOverride(transform.Nop))
}

func (f Format) parse(line []byte) (*kgo.Record, error) {
	parse := f.parseText
	if f.JSON {
		parse = f.parseJSON
	}
	r, err := parse(line)
	if err != nil {
		return nil, err
	}
	// An encoder puts the schema's id before the bytes. A reader that found a schema in a header would take that id for data.
	r.Headers = slices.DeleteFunc(r.Headers, func(h kgo.RecordHeader) bool {
		return h.Key == serde.KeyHeader && f.Key != nil || h.Key == serde.ValueHeader && f.Value != nil
	})
	if r.Key, err = f.Key.Encode("the key", r.Key); err != nil {
		return nil, err
	}
	r.Value, err = f.Value.Encode("the value", r.Value)
	return r, err
}

func (f Format) parseText(line []byte) (*kgo.Record, error) {
	if f.KeySeparator == "" {
		return &kgo.Record{Partition: AnyPartition, Value: line}, nil
	}
	key, value, found := bytes.Cut(line, []byte(f.KeySeparator))
	if !found {
		return nil, fmt.Errorf("it has no %q to end its key; check --key-separator", f.KeySeparator)
	}
	if len(key) == 0 { // A record without a key is printed with an empty one, so read it back as having none.
		key = nil
	}
	return &kgo.Record{Partition: AnyPartition, Key: key, Value: value}, nil
}

// A Printer writes records as lines.
type Printer struct {
	format   Format
	out      *bufio.Writer
	terminal bool
}

// NewPrinter returns a printer that writes to out. It escapes control characters if out is a terminal, and otherwise leaves every
// byte as it is.
func (f Format) NewPrinter(out io.Writer, terminal bool) *Printer {
	return &Printer{f, bufio.NewWriterSize(out, 64<<10), terminal}
}

// Add buffers a record's line.
func (p *Printer) Add(r *kgo.Record) error {
	if p.format.JSON {
		return show.JSON(p.out, show.NewRecord(r))
	}
	return p.addText(r.Key, r.Value)
}

func (p *Printer) addText(key, value []byte) error {
	if p.format.KeySeparator != "" {
		p.write(key)
		p.write([]byte(p.format.KeySeparator))
	}
	p.write(value)
	return p.out.WriteByte('\n')
}

func (p *Printer) write(data []byte) {
	if p.terminal {
		data = []byte(show.Line(string(data)))
	}
	_, _ = p.out.Write(data) // The writer keeps any error, and returns it when Add ends the line.
}

// Flush writes what is buffered.
func (p *Printer) Flush() error { return p.out.Flush() }
