package avro

import (
	"slices"

	"github.com/silt/silt/internal/schema"
	"github.com/silt/silt/internal/schema/internal/walk"
)

// The rules of schema resolution. All but the last have the names that Avro's Java library gives them.
const (
	RuleTypeMismatch   = "TYPE_MISMATCH"
	RuleNameMismatch   = "NAME_MISMATCH"
	RuleFixedSize      = "FIXED_SIZE_MISMATCH"
	RuleMissingSymbols = "MISSING_ENUM_SYMBOLS"
	RuleMissingBranch  = "MISSING_UNION_BRANCH"
	RuleMissingDefault = "READER_FIELD_MISSING_DEFAULT_VALUE"
	RuleAmbiguousAlias = "AMBIGUOUS_FIELD_ALIAS"
)

// promotions lists the other kinds that a reader's kind can read.
var promotions = map[Kind][]Kind{
	Long:   {Int},
	Float:  {Int, Long},
	Double: {Int, Long, Float},
	Bytes:  {String},
	String: {Bytes},
}

type pair struct{ reader, writer *Type }

type comparison struct{ *walk.Comparison[pair] }

// Reads implements [schema.Schema], by Avro's schema resolution. As in Avro's Java library, logical types play no part.
func (s *Schema) Reads(writer schema.Schema) []schema.Finding {
	w, ok := writer.(*Schema)
	if !ok {
		return schema.FormatChanged(s, writer)
	}
	c := comparison{walk.NewComparison[pair]()}
	return c.Result(c.reads(s.root, w.root, nil))
}

func (c comparison) reads(r, w *Type, at *walk.Path) []schema.Finding {
	return c.Once(pair{r, w}, func() (findings []schema.Finding) {
		switch {
		case w.Kind == Union:
			for _, branch := range w.Branches {
				findings = walk.Join(findings, c.reads(r, branch, at))
			}
			return findings
		case r.Kind == Union:
			return c.unionReads(r, w, at)
		case !kindReads(r, w):
			return at.Finding(RuleTypeMismatch, "the reader's %s cannot read the writer's %s", r, w)
		case !nameReads(r, w):
			findings = at.Finding(RuleNameMismatch, "the reader's %s has no alias for the writer's %s", r, w)
		}
		return walk.Join(findings, c.contentReads(r, w, at))
	})
}

func kindReads(r, w *Type) bool {
	return r.Kind == w.Kind || slices.Contains(promotions[r.Kind], w.Kind)
}

func nameReads(r, w *Type) bool {
	_, readerName := splitName(r.Name)
	_, writerName := splitName(w.Name)
	return readerName == writerName || r.aliases[qualify("", w.Name)]
}

func (c comparison) contentReads(r, w *Type, at *walk.Path) []schema.Finding {
	switch r.Kind {
	case Array:
		return c.reads(r.Element, w.Element, at.Items())
	case Map:
		return c.reads(r.Element, w.Element, at.Field("*"))
	case Record:
		return c.recordReads(r, w, at)
	case Enum:
		return c.enumReads(r, w, at)
	case Fixed:
		if r.Size != w.Size {
			return at.Finding(RuleFixedSize, "the reader's %s has %d bytes, and the writer's has %d", r, r.Size, w.Size)
		}
	}
	return nil
}

// unionReads looks for a branch that reads w. If one comes close, its findings say more than that a branch is missing.
func (c comparison) unionReads(r, w *Type, at *walk.Path) (closest []schema.Finding) {
	for _, branch := range r.Branches {
		if !c.SpendText(len(branch.Name) / 4) {
			break
		}
		if !kindReads(branch, w) || !nameReads(branch, w) {
			continue
		}
		if closest = c.reads(branch, w, at); len(closest) == 0 {
			return nil
		}
	}
	if closest != nil {
		return closest
	}
	return at.Finding(RuleMissingBranch, "the reader's %s has no branch for the writer's %s", r, w)
}

func (c comparison) enumReads(r, w *Type, at *walk.Path) (findings []schema.Finding) {
	if r.hasEnumDefault {
		return nil
	}
	for _, symbol := range w.Symbols {
		if !c.SpendText(len(symbol)) || len(findings) == schema.MaxFindings {
			break
		}
		if _, has := r.positions[symbol]; !has {
			findings = append(findings, at.Finding(RuleMissingSymbols, "the reader's %s lacks the symbol %.100q and has no default", r, symbol)...)
		}
	}
	return findings
}

func (c comparison) recordReads(r, w *Type, record *walk.Path) (findings []schema.Finding) {
	for _, f := range r.Fields {
		if !c.SpendText(len(f.Name)) || len(findings) == schema.MaxFindings {
			break
		}
		at := record.Field(f.Name)
		switch source, other := c.sources(f, w); {
		case other != nil:
			findings = walk.Join(findings, at.Finding(RuleAmbiguousAlias,
				"the reader's field matches both %.100q and %.100q of the writer", source.Name, other.Name))
		case source != nil:
			findings = walk.Join(findings, c.reads(f.Type, source.Type, at))
		case !f.hasDefault:
			findings = walk.Join(findings, at.Finding(RuleMissingDefault, "the reader's field has no valid default, and the writer lacks the field"))
		}
	}
	return findings
}

// sources returns the first two of the writer's fields that a reader's field matches by name or alias.
func (c comparison) sources(f *Field, w *Type) (first, second *Field) {
	if i, has := w.positions[f.Name]; has {
		first = w.Fields[i]
	}
	for _, alias := range f.aliases {
		c.SpendText(len(alias))
		i, has := w.positions[alias]
		switch {
		case has && first == nil:
			first = w.Fields[i]
		case has && first != w.Fields[i]:
			return first, w.Fields[i]
		}
	}
	return first, nil
}
