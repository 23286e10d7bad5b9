package rows

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"
)

// primitives has the types of the kinds that take no parameters.
var primitives = [...]struct {
	iceberg iceberg.Type
	arrow   arrow.DataType
}{
	kindBoolean:     {iceberg.PrimitiveTypes.Bool, arrow.FixedWidthTypes.Boolean},
	kindInt:         {iceberg.PrimitiveTypes.Int32, arrow.PrimitiveTypes.Int32},
	kindLong:        {iceberg.PrimitiveTypes.Int64, arrow.PrimitiveTypes.Int64},
	kindFloat:       {iceberg.PrimitiveTypes.Float32, arrow.PrimitiveTypes.Float32},
	kindDouble:      {iceberg.PrimitiveTypes.Float64, arrow.PrimitiveTypes.Float64},
	kindDate:        {iceberg.PrimitiveTypes.Date, arrow.FixedWidthTypes.Date32},
	kindTime:        {iceberg.PrimitiveTypes.Time, arrow.FixedWidthTypes.Time64us},
	kindTimestamp:   {iceberg.PrimitiveTypes.Timestamp, &arrow.TimestampType{Unit: arrow.Microsecond}},
	kindTimestampTz: {iceberg.PrimitiveTypes.TimestampTz, arrow.FixedWidthTypes.Timestamp_us},
	kindString:      {iceberg.PrimitiveTypes.String, arrow.BinaryTypes.String},
	kindBinary:      {iceberg.PrimitiveTypes.Binary, arrow.BinaryTypes.Binary},
}

// docPrefixes begin a column's doc, which ends with the quoted name of its source. Tables store them, so they never change.
var docPrefixes = [...]string{
	formPlain:    "The field ",
	formJSON:     "JSON text of the field ",
	formUnion:    "The branches of the union ",
	formUnlisted: "JSON text of the properties that the schema does not list: ",
	formOwn:      "Silt's column ",
}

func (c *column) doc() string {
	if c.form == formPlain && c.name == c.source {
		return ""
	}
	return docPrefixes[c.form] + strconv.QuoteToASCII(c.source)
}

func (c *column) readDoc(doc string) {
	c.source = c.name
	for f, prefix := range docPrefixes {
		quoted, found := strings.CutPrefix(doc, prefix)
		if source, err := strconv.Unquote(quoted); found && err == nil {
			c.source, c.form = source, form(f)
		}
	}
}

// columnOf returns an empty column of a table's field.
func columnOf(field iceberg.NestedField) (*column, error) {
	c := &column{id: field.ID, name: field.Name}
	c.readDoc(field.Doc)
	var children []iceberg.NestedField
	switch t := field.Type.(type) {
	case *iceberg.StructType:
		c.kind, children = kindStruct, t.Fields()
	case *iceberg.ListType:
		c.kind, children = kindList, t.Fields()
	case *iceberg.MapType:
		c.kind, children = kindMap, t.Fields()
	case iceberg.DecimalType:
		c.kind, c.precision, c.scale = kindDecimal, t.Precision(), t.Scale()
	default:
		for k, p := range primitives {
			if p.iceberg != nil && t.Equals(p.iceberg) {
				c.kind = kind(k)
				return c, nil
			}
		}
		return nil, fmt.Errorf("the column %q has the type %s, which Silt does not write", field.Name, t)
	}
	for _, f := range children {
		child, err := columnOf(f)
		if err != nil {
			return nil, err
		}
		c.children = append(c.children, child)
	}
	return c, nil
}

// icebergType makes everything optional but a map's key, since an undecodable record has no value for any field.
func (c *column) icebergType() iceberg.Type {
	switch c.kind {
	case kindStruct:
		return &iceberg.StructType{FieldList: c.icebergFields()}
	case kindList:
		return &iceberg.ListType{ElementID: c.children[0].id, Element: c.children[0].icebergType()}
	case kindMap:
		key, value := c.children[0], c.children[1]
		return &iceberg.MapType{KeyID: key.id, KeyType: key.icebergType(), ValueID: value.id, ValueType: value.icebergType()}
	case kindDecimal:
		return iceberg.DecimalTypeOf(c.precision, c.scale)
	}
	return primitives[c.kind].iceberg
}

func (c *column) icebergFields() []iceberg.NestedField {
	fields := make([]iceberg.NestedField, len(c.children))
	for i, child := range c.children {
		fields[i] = iceberg.NestedField{ID: child.id, Name: child.name, Type: child.icebergType(), Doc: child.doc()}
	}
	return fields
}

// arrowField does what iceberg-go's package table does, which takes minutes to build.
func (c *column) arrowField() arrow.Field {
	metadata := map[string]string{"PARQUET:field_id": strconv.Itoa(c.id)}
	if doc := c.doc(); doc != "" {
		metadata["doc"] = doc
	}
	field := arrow.Field{Name: c.name, Nullable: true, Metadata: arrow.MetadataFrom(metadata)}
	switch children := c.arrowFields(); c.kind {
	case kindStruct:
		field.Type = arrow.StructOf(children...)
	case kindList:
		field.Type = arrow.ListOfField(children[0])
	case kindMap:
		children[0].Nullable = false
		field.Type = arrow.MapOfFields(children[0], children[1])
	case kindDecimal:
		field.Type = &arrow.Decimal128Type{Precision: int32(c.precision), Scale: int32(c.scale)}
	default:
		field.Type = primitives[c.kind].arrow
	}
	return field
}

func (c *column) arrowFields() []arrow.Field {
	fields := make([]arrow.Field, len(c.children))
	for i, child := range c.children {
		fields[i] = child.arrowField()
	}
	return fields
}
