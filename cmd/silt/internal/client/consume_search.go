package client

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"os"
	"regexp"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/silt/silt/cmd/silt/internal/cli"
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

func (f searchFlags) matches(r *kgo.Record) bool {
	return (f.Key == nil || string(r.Key) == *f.Key) &&
		(f.KeyBase64 == nil || bytes.Equal(r.Key, f.KeyBase64.bytes)) &&
		(f.Grep == nil || f.Grep.compiled.Match(r.Value))
}

// A search picks a read's records, and tells the user how it is going. It looks in every partition of the read. A key's hash would
// not say where the key is: clients hash differently, some choose partitions themselves, and the topic may have grown since.
type search struct {
	searchFlags
	cli.Progress
	seen  int64
	found bool
}

func (f searchFlags) newSearch() *search {
	return &search{searchFlags: f, Progress: cli.Progress{HiddenUntil: time.Now().Add(quickSearch)}}
}

// Keeps reports whether the record is one of those that are sought. If so, it takes the bar away, since a line may be printed next.
func (s *search) Keeps(r *kgo.Record) bool {
	s.seen++
	if !s.matches(r) {
		return false
	}
	s.found = true
	s.Clear()
	return true
}

// finish takes the bar away. If the search was complete and in vain, it says so, since no output could also mean an empty range.
func (s *search) finish(complete bool) {
	s.End()
	if complete && !s.found {
		fmt.Fprintf(os.Stderr, "Searched %s, and none matches.\n", cli.Count(s.seen, "record"))
	}
}
