package console

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/pmezard/go-difflib/difflib"

	"github.com/silt/silt/gateway/internal/registry"
	"github.com/silt/silt/internal/schema"
	"github.com/silt/silt/internal/serde"
	"github.com/silt/silt/internal/show"
	"github.com/silt/silt/metadata/schemas"
)

const (
	// maxSchemaLines is how many lines a page shows and compares of a schema.
	maxSchemaLines = 5000
	contextLines   = 4
)

var formatNames = map[schema.Format]string{schema.Avro: "Avro", schema.Protobuf: "Protobuf", schema.JSON: "JSON Schema"}

type subjectPage struct {
	Shown, Before       schemas.Version // Before is zero if there is nothing to compare with.
	Format, Level, Mode string
	Topic               string // The topic that the subject is named after, if it exists.
	Versions            table[schemas.Version]
	References          []link
	Text                string
	Cut                 bool

	Changes           []changedLine
	Backward, Forward []schema.Finding // Why Shown cannot read the data of Before, and the other way round.
}

// A changedLine is a line of a difference. Its Kind is "added", "removed", "same", or "gap" for lines that are left out.
type changedLine struct{ Kind, Text string }

func (c *console) subject(ctx context.Context, r request) (page, error) {
	name, number, err := c.askedVersion(ctx, r)
	if err != nil {
		return page{}, err
	}
	subject, err := c.Store.Schemas.Subject(ctx, name)
	if err != nil {
		return page{}, err
	}
	body := &subjectPage{
		Level: string(registry.LevelOf(subject)), Mode: registry.ModeOf(subject),
		Versions: newTable(r, listing{noun: "versions", order: "-version"}, subject.Versions,
			numberColumn("Version", func(v schemas.Version) int32 { return v.Number }).searched(func(v schemas.Version) string { return fmt.Sprint(v.Number) }),
			numberColumn("Id", func(v schemas.Version) schemas.ID { return v.ID }).searched(func(v schemas.Version) string { return fmt.Sprint(v.ID) }),
			plainColumn[schemas.Version]("State"), plainColumn[schemas.Version]("Changes")),
	}
	if topic := schema.TopicOf(name); c.Store.Topics.ByName(topic) != nil {
		body.Topic = topic
	}
	if body.Shown, err = pickVersion(subject.Versions, number); err != nil {
		return page{}, err
	}
	earlier := subject.Versions[:slices.Index(subject.Versions, body.Shown)]
	if from := r.field("from"); from != "" {
		body.Before, err = pickVersion(subject.Versions, from)
	} else if len(earlier) > 0 {
		body.Before, err = pickVersion(earlier, "")
	}
	if err == nil {
		err = c.describeVersion(ctx, body)
	}
	return page{template: "subject", assets: []string{"schemas.css"}, Title: name, Body: body}, err
}

// askedVersion returns the subject and the version that a request names. An id stands for a version that has it.
func (c *console) askedVersion(ctx context.Context, r request) (subject, version string, _ error) {
	if !r.query.Has("id") {
		if !storable(r.query.Get("subject")) {
			return "", "", notFound("There is no such subject.")
		}
		return r.query.Get("subject"), r.field("version"), nil
	}
	id, err := strconv.ParseInt(r.field("id"), 10, 32)
	if err != nil {
		return "", "", badField("An id is a number, not %.40q.", r.field("id"))
	}
	for v, err := range c.Store.Schemas.Uses(ctx, schemas.ID(id)) {
		return v.Subject, fmt.Sprint(v.Number), err
	}
	return "", "", notFound("No schema has the id %d.", id)
}

// pickVersion returns the version with a number. Without a number it returns the latest, and a deleted one only if all are.
func pickVersion(versions []schemas.Version, number string) (schemas.Version, error) {
	latest := number == "" || strings.EqualFold(number, "latest")
	for _, v := range slices.Backward(versions) {
		if latest && !v.Deleted || fmt.Sprint(v.Number) == number {
			return v, nil
		}
	}
	switch {
	case len(versions) == 0:
		return schemas.Version{}, notFound("There is no such subject.")
	case latest:
		return versions[len(versions)-1], nil
	}
	return schemas.Version{}, notFound("The subject has no version %.40q.", number)
}

// describeVersion adds the text of the version that is shown, and how it differs from the other.
func (c *console) describeVersion(ctx context.Context, p *subjectPage) error {
	after, err := c.registry().ByID(ctx, int32(p.Shown.ID))
	if err != nil {
		return err
	}
	lines := schemaLines(after)
	p.Format, p.Cut = formatNames[after.Format], len(lines) > maxSchemaLines
	p.Text = strings.Join(lines[:min(len(lines), maxSchemaLines)], "\n")
	for _, ref := range after.References {
		p.References = append(p.References, link{Text: referenceLine(ref), Address: subjectAddress(ref.Subject, int32(ref.Version))})
	}
	if p.Before.ID == 0 {
		return nil
	}
	before, err := c.registry().ByID(ctx, int32(p.Before.ID))
	if err != nil {
		return err
	}
	from, to := comparedLines(before), comparedLines(after)
	p.Cut = max(len(from), len(to)) > maxSchemaLines
	p.Changes = changes(from[:min(len(from), maxSchemaLines)], to[:min(len(to), maxSchemaLines)])
	newer, _, newerErr := serde.Parse(ctx, c.registry(), after)
	older, _, olderErr := serde.Parse(ctx, c.registry(), before)
	if err := errors.Join(newerErr, olderErr); err != nil {
		return err
	}
	p.Backward, p.Forward = newer.Reads(older), older.Reads(newer)
	return nil
}

func schemaLines(s schema.Source) []string {
	return strings.Split(show.Text(show.Indented(strings.TrimSpace(s.Text))), "\n")
}

func referenceLine(ref schema.Reference) string {
	return fmt.Sprintf("%s is version %d of %s", show.Name(ref.Name), ref.Version, show.Name(ref.Subject))
}

// comparedLines has the references too, since they can be all that differs between two versions.
func comparedLines(s schema.Source) (lines []string) {
	for _, ref := range s.References {
		lines = append(lines, "// "+referenceLine(ref))
	}
	return append(lines, schemaLines(s)...)
}

func changes(before, after []string) (lines []changedLine) {
	// A line of JSON that has only gained a comma has not changed.
	bare := func(lines []string) []string {
		trimmed := make([]string, len(lines))
		for i, line := range lines {
			trimmed[i] = strings.TrimSuffix(line, ",")
		}
		return trimmed
	}
	add := func(kind string, texts ...string) {
		for _, text := range texts {
			lines = append(lines, changedLine{kind, text})
		}
	}
	for i, hunk := range difflib.NewMatcher(bare(before), bare(after)).GetGroupedOpCodes(contextLines) {
		if i > 0 {
			add("gap", "⋯")
		}
		for _, op := range hunk {
			if op.Tag == 'e' {
				add("same", after[op.J1:op.J2]...)
				continue
			}
			add("removed", before[op.I1:op.I2]...)
			add("added", after[op.J1:op.J2]...)
		}
	}
	return lines
}
