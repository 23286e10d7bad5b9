package client

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"os"
	"regexp"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/silt/silt/cmd/internal/cli"
	"github.com/silt/silt/internal/show"
)

// quickSearch is how long a search runs before it shows its progress.
const quickSearch = 500 * time.Millisecond

// searchFlags choose which records silt consume prints.
type searchFlags struct {
	// Key has a variable of its own. SILT_KEY may be set for silt produce, and would hide records here.
	Key       *string    `xor:"sought" env:"SILT_CONSUME_KEY" placeholder:"TEXT" help:"Print only the records with exactly this key, from whichever partitions have them."`
	KeyBase64 *binaryKey `name:"key-base64" xor:"sought" env:"SILT_KEY_BASE64" placeholder:"BASE64" help:"The same for a key that is not text, written as --json prints it."`
	Grep      *pattern   `placeholder:"REGEX" help:"Print only the records whose value has a match of this regular expression. Begin it with (?i) to ignore case."`
}

type binaryKey struct{ bytes []byte }

func (k *binaryKey) UnmarshalText(text []byte) (err error) {
	if k.bytes, err = base64.StdEncoding.DecodeString(show.Trim(string(text))); err != nil {
		return fmt.Errorf("%q is not base64 such as AAAAKg==; a key that is text goes after --key", text)
	}
	return nil
}

type pattern struct{ compiled *regexp.Regexp }

func (p *pattern) UnmarshalText(text []byte) (err error) {
	if p.compiled, err = regexp.Compile(string(text)); err != nil {
		return fmt.Errorf(`%q is not a regular expression; to find it as it is, put \Q before it`, text)
	}
	return nil
}

func (f searchFlags) searches() bool { return f.Key != nil || f.KeyBase64 != nil || f.Grep != nil }

func (s *search) matches(r *kgo.Record) (bool, error) {
	if s.KeyBase64 != nil && !bytes.Equal(r.Key, s.KeyBase64.bytes) {
		return false, nil
	}
	if s.decoder == nil {
		return (s.Key == nil || string(r.Key) == *s.Key) && (s.Grep == nil || s.Grep.compiled.Match(r.Value)), nil
	}
	d, err := s.decoder.decode(r)
	return err == nil && (s.Key == nil || d.HasKey(*s.Key)) && (s.Grep == nil || s.Grep.compiled.Match(d.ValueText())), err
}

// A search picks a read's records, and tells the user how it is going. It looks in every partition of the read. A key's hash would
// not say where the key is: clients hash differently, some choose partitions themselves, and the topic may have grown since.
type search struct {
	searchFlags
	cli.Progress
	decoder *recordDecoder // Nil without --decode.
	seen    int64
	found   bool
}

func (f searchFlags) newSearch(decoder *recordDecoder) *search {
	return &search{searchFlags: f, decoder: decoder, Progress: cli.Progress{HiddenUntil: time.Now().Add(quickSearch)}}
}

// Keeps reports whether the record is one of those that are sought. If so, it takes the bar away, since a line may be printed next.
func (s *search) Keeps(r *kgo.Record) (bool, error) {
	s.seen++
	if matches, err := s.matches(r); !matches {
		return false, err
	}
	s.found = true
	s.Clear()
	return true, nil
}

// finish takes the bar away. If the search was complete and in vain, it says so, since no output could also mean an empty range.
func (s *search) finish(complete bool) {
	s.End()
	if complete && !s.found {
		fmt.Fprintf(os.Stderr, "Searched %s, and none matches.\n", cli.Count(s.seen, "record"))
	}
}
