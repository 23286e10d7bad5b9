package avro

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strconv"

	"github.com/silt/silt/internal/schema"
	"github.com/silt/silt/internal/schema/internal/jsontree"
	"github.com/silt/silt/internal/schema/internal/walk"
)

// maxNameBytes bounds a full name. Without it, one long namespace would be copied into thousands of names.
const maxNameBytes = 1000

// Letters of any script are allowed, as in Avro's Java library.
var validName = regexp.MustCompile(`^[\pL_][\pL\p{Nd}_]*$`)

// A parser reads one text.
type parser struct {
	named  map[string]*Type // It starts with the types of the texts before this one.
	own    map[*Type]bool   // The named types that this text defines.
	fields []placedField    // Those with a default, which can be checked only when all types are whole.
	strict bool
}

type placedField struct {
	*Field
	at *walk.Path
}

// Parse parses an Avro schema, which may use any named type that its references define.
func Parse(source schema.Source) (*Schema, error) {
	dependencies, err := source.Dependencies()
	if err != nil {
		return nil, err
	}
	named, budget := map[string]*Type{}, walk.Budget(maxDefaultSteps)
	for _, ref := range dependencies {
		p := parser{named: named, own: map[*Type]bool{}}
		if _, err := p.parseText(ref.Source.Text, &budget); err != nil {
			return nil, fmt.Errorf("reference %.200q: %w", ref.Name, err)
		}
	}
	p := parser{named: named, own: map[*Type]bool{}, strict: source.Strict}
	root, err := p.parseText(source.Text, &budget)
	if err != nil {
		return nil, err
	}
	return &Schema{root: root, text: plainText(root, p.own), normalized: normalizedText(root, p.own)}, nil
}

func (p *parser) parseText(text string, budget *walk.Budget) (*Type, error) {
	tree, err := jsontree.Parse([]byte(text))
	if err != nil {
		return nil, err
	}
	root, err := p.parse(tree, "", nil)
	if err != nil {
		return nil, err
	}
	return root, p.checkDefaults(budget)
}

func (p *parser) parse(v any, namespace string, at *walk.Path) (*Type, error) {
	switch v := v.(type) {
	case string:
		return p.lookUp(v, namespace, at)
	case []any:
		return p.parseUnion(v, namespace, at)
	case *jsontree.Object:
		return p.parseObject(v, namespace, at)
	}
	return nil, at.Errorf("a type is needed, and %s is not one", jsontree.Describe(v))
}

func isPrimitive(name string) bool {
	switch Kind(name) {
	case Null, Boolean, Int, Long, Float, Double, Bytes, String:
		return true
	}
	return false
}

func (p *parser) lookUp(name, namespace string, at *walk.Path) (*Type, error) {
	if isPrimitive(name) {
		return &Type{Kind: Kind(name), attributes: &jsontree.Object{}}, nil
	}
	for _, full := range []string{fullName(namespace, name), name} {
		t := p.named[full]
		if t == nil {
			continue
		}
		// The stored text writes ".A" as "A", since few libraries take the dot.
		if other := p.named[fullName(namespace, t.Name)]; other != nil && other != t {
			return nil, at.Errorf("the type %.100q is hidden here by %.100q: give it a namespace", t.Name, other.Name)
		}
		return t, nil
	}
	return nil, at.Errorf("the type %.100q is not defined earlier in the schema, or in a reference", name)
}

func (p *parser) parseUnion(branches []any, namespace string, at *walk.Path) (*Type, error) {
	t := &Type{Kind: Union, positions: map[string]int{}}
	for _, v := range branches {
		branch, err := p.parse(v, namespace, at)
		if err != nil {
			return nil, err
		}
		if branch.Kind == Union {
			return nil, at.Errorf("a union cannot hold another union")
		}
		if err := t.place(branch.label(), at); err != nil {
			return nil, err
		}
		t.Branches = append(t.Branches, branch)
	}
	return t, nil
}

// place gives the next position to a field, symbol or branch.
func (t *Type) place(name string, at *walk.Path) error {
	if _, taken := t.positions[name]; taken {
		return at.Errorf("the %s has %.100q twice", t.Kind, name)
	}
	t.positions[name] = len(t.positions)
	return nil
}

func (p *parser) parseObject(o *jsontree.Object, namespace string, at *walk.Path) (t *Type, err error) {
	kind, ok := o.Values["type"].(string)
	if !ok {
		return nil, at.Errorf(`an Avro type needs "type", with a string such as "record"`)
	}
	t = &Type{Kind: Kind(kind), attributes: o}
	switch t.Kind {
	case Array:
		t.Element, err = p.parseMember(o, "items", namespace, at.Items())
	case Map:
		t.Element, err = p.parseMember(o, "values", namespace, at.Field("*"))
	case Record, Enum, Fixed:
		err = p.define(t, namespace, at)
	case "error":
		t.Kind = Record
		err = p.define(t, namespace, at)
	default:
		if !isPrimitive(kind) {
			return p.lookUp(kind, namespace, at)
		}
	}
	t.findLogical()
	return t, err
}

func (p *parser) parseMember(o *jsontree.Object, key, namespace string, at *walk.Path) (*Type, error) {
	v, has := o.Values[key]
	if !has {
		return nil, at.Errorf("%q is missing", key)
	}
	return p.parse(v, namespace, at)
}

// define reads a named type. References may each hold a copy of a type, so one text may repeat another's definition.
func (p *parser) define(t *Type, namespace string, at *walk.Path) (err error) {
	if err := p.parseNames(t, namespace, at); err != nil {
		return err
	}
	earlier := p.named[t.Name]
	if p.own[earlier] {
		return at.Errorf("the type %.100q is defined twice", t.Name)
	}
	p.named[t.Name], p.own[t], t.positions = t, true, map[string]int{}
	switch t.Kind {
	case Record:
		err = p.parseFields(t, at)
	case Enum:
		err = p.parseSymbols(t, at)
	default:
		if t.Size, _ = t.integer("size"); t.Size < 0 {
			err = at.Errorf(`%s needs "size", with a number of bytes`, t)
		}
	}
	if err == nil && earlier != nil && definition(earlier) != definition(t) {
		return at.Errorf("the type %.100q is defined differently in a reference", t.Name)
	}
	return err
}

// integer returns an attribute that is a 32-bit number, or else -1.
func (t *Type) integer(key string) (n int, written bool) {
	v, written := t.attributes.Values[key]
	number, _ := v.(json.Number)
	parsed, err := strconv.ParseInt(string(number), 10, 32)
	if err != nil {
		return -1, written
	}
	return int(parsed), written
}

func (p *parser) parseNames(t *Type, namespace string, at *walk.Path) error {
	name, ok := t.attributes.Values["name"].(string)
	if !ok {
		return at.Errorf(`the %s needs "name", with a string`, t.Kind)
	}
	if written, ok := t.attributes.Values["namespace"].(string); ok {
		namespace = written
	}
	t.Name = fullName(namespace, name)
	namespace, name = splitName(t.Name)
	if isPrimitive(t.Name) || len(t.Name) > maxNameBytes || fullName("", t.Name) != t.Name {
		return at.Errorf("%.100q cannot name a type: it is a primitive type, begins with a dot or has over %d bytes", t.Name, maxNameBytes)
	}
	aliases, err := stringList(t.attributes, "aliases", at)
	if err != nil {
		return err
	}
	t.aliases = map[qualified]bool{}
	for _, alias := range aliases {
		t.aliases[qualify(namespace, alias)] = true
	}
	return p.checkName(name, at)
}

func (p *parser) checkName(name string, at *walk.Path) error {
	if name == "" || p.strict && !validName.MatchString(name) {
		return at.Errorf("%.100q is not a name: use letters, digits and underscores, and no digit first", name)
	}
	return nil
}

func stringList(o *jsontree.Object, key string, at *walk.Path) (list []string, err error) {
	items, ok := o.Values[key].([]any)
	if !ok && o.Values[key] != nil {
		return nil, at.Errorf("%q must be an array of strings", key)
	}
	for _, item := range items {
		s, ok := item.(string)
		if !ok {
			return nil, at.Errorf("%q must be an array of strings", key)
		}
		list = append(list, s)
	}
	return list, nil
}

func (p *parser) parseSymbols(t *Type, at *walk.Path) (err error) {
	if t.attributes.Values["symbols"] == nil {
		return at.Errorf(`%s needs "symbols"`, t)
	}
	if t.Symbols, err = stringList(t.attributes, "symbols", at); err != nil {
		return err
	}
	for _, symbol := range t.Symbols {
		if err := p.checkName(symbol, at); err != nil {
			return err
		}
		if err := t.place(symbol, at); err != nil {
			return err
		}
	}
	fallback := t.attributes.Values["default"]
	symbol, _ := fallback.(string)
	_, t.hasEnumDefault = t.positions[symbol]
	if p.strict && fallback != nil && !t.hasEnumDefault {
		return at.Errorf("the default of %s is %s, which is not one of its symbols", t, jsontree.Describe(fallback))
	}
	return nil
}

func (p *parser) parseFields(t *Type, at *walk.Path) error {
	fields, ok := t.attributes.Values["fields"].([]any)
	if !ok {
		return at.Errorf(`%s needs "fields", with an array`, t)
	}
	namespace, _ := splitName(t.Name)
	for _, v := range fields {
		f, err := p.parseField(v, namespace, at)
		if err != nil {
			return err
		}
		if err := t.place(f.Name, at); err != nil {
			return err
		}
		t.Fields = append(t.Fields, f)
	}
	return nil
}

func (p *parser) parseField(v any, namespace string, record *walk.Path) (f *Field, err error) {
	o, ok := v.(*jsontree.Object)
	if !ok {
		return nil, record.Errorf("a field must be an object, and %s is not", jsontree.Describe(v))
	}
	f = &Field{attributes: o}
	if f.Name, ok = o.Values["name"].(string); !ok {
		return nil, record.Errorf(`a field needs "name", with a string`)
	}
	if err := p.checkName(f.Name, record); err != nil {
		return nil, err
	}
	at := record.Field(f.Name)
	if f.aliases, err = stringList(o, "aliases", at); err != nil {
		return nil, err
	}
	if _, f.hasDefault = o.Values["default"]; f.hasDefault {
		p.fields = append(p.fields, placedField{f, at})
	}
	f.Type, err = p.parseMember(o, "type", namespace, at)
	return f, err
}

// maxDefaultSteps bounds the check of all defaults. A record's default takes in those of its fields, and so can be huge.
const maxDefaultSteps = 2_000_000

// checkDefaults refuses a default that does not fit its field or, unless the parser is strict, disregards it.
func (p *parser) checkDefaults(budget *walk.Budget) error {
	for _, f := range p.fields {
		e := encoder{budget: budget, inDefault: true}
		err := e.encode(f.Type, f.defaultValue(), nil)
		if *budget < 0 || err != nil && p.strict {
			return f.at.Errorf("the default is not valid: %w", err)
		}
		f.hasDefault = err == nil
	}
	return nil
}
