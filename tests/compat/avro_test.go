//go:build compat

package compat

import (
	"fmt"
	"strings"
	"testing"

	"github.com/silt/silt/internal/schema"
	"github.com/silt/silt/internal/schema/avro"
	"github.com/silt/silt/internal/testkit/avrotest"
	"github.com/silt/silt/internal/testkit/kafkatest"
)

func TestAvroCompatibilityAgreesWithJava(t *testing.T) {
	t.Parallel()
	const pairs = 12_000
	var input strings.Builder
	var found [pairs][]schema.Finding
	for seed := range uint64(pairs) {
		readerText, writerText := avrotest.Pair(seed)
		reader, err := avro.Parse(schema.Source{Format: schema.Avro, Text: readerText, Strict: true})
		must(t, err)
		writer, err := avro.Parse(schema.Source{Format: schema.Avro, Text: writerText, Strict: true})
		must(t, err)
		found[seed] = reader.Reads(writer)
		// Java gets the reader as the registry would serve it, which tests the stored text too.
		fmt.Fprintf(&input, "%s\t%s\n", reader.Text(), writerText)
	}
	c := &cluster{t: t, ctx: t.Context()}
	output, _ := c.run(c.compile(kafkatest.Avro, "../clients/avro/Judge.java").Tool(c.ctx, "Judge"), input.String())
	verdicts := strings.Split(output, "\n")
	if len(verdicts) != pairs+1 {
		t.Fatalf("Java judged %d pairs of %d", len(verdicts)-1, pairs)
	}

	seen := map[string]int{}
	for seed, verdict := range verdicts[:pairs] {
		reader, writer := avrotest.Pair(uint64(seed))
		if (verdict == "") != (len(found[seed]) == 0) {
			t.Fatalf("seed %d: Java finds [%s], and Silt %v\nreader %s\nwriter %s", seed, verdict, found[seed], reader, writer)
		}
		if verdict == "" && reader != writer {
			seen["changed and compatible"]++
		}
		// A rule is tested only where it alone decides.
		if len(found[seed]) == 1 && strings.TrimSpace(verdict) == found[seed][0].Rule {
			seen[found[seed][0].Rule]++
		}
		if verdict != "" {
			seen["incompatible"]++
		}
	}
	t.Log(seen)
	for what, least := range map[string]int{
		"changed and compatible": pairs / 6, "incompatible": pairs / 5,
		avro.RuleTypeMismatch: 30, avro.RuleNameMismatch: 30, avro.RuleFixedSize: 30,
		avro.RuleMissingSymbols: 30, avro.RuleMissingBranch: 30, avro.RuleMissingDefault: 30,
	} {
		if seen[what] < least {
			t.Errorf("%s: %d pairs, want %d or more", what, seen[what], least)
		}
	}
}
