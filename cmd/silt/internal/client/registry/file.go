package registry

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
	"github.com/twmb/franz-go/pkg/sr"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxFileBytes keeps a wrong file, or an endless pipe, from being read whole. The registry has a lower limit of its own.
const maxFileBytes = 16 << 20

// ReadText returns the schema that a file holds. However an editor has saved it, the text is the same, and so gets the same id.
func ReadText(file io.Reader) (string, error) {
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), maxFileBytes+1))
	text := strings.TrimSpace(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(data)))
	switch {
	case err != nil:
		return "", err
	case len(data) > maxFileBytes:
		return "", fmt.Errorf("it has more than %s, which is too much for a schema", humanize.IBytes(maxFileBytes))
	case bytes.HasPrefix(data, []byte("Obj\x01")):
		return "", errors.New("it holds Avro's data, and not a schema; avro-tools getschema prints the schema of such a file")
	case !utf8.Valid(data) || bytes.Contains(data, []byte{0}):
		return "", errors.New("it is not text in UTF-8; save it as that")
	case text == "":
		return "", errors.New("it is empty")
	}
	if top := topFields(text); top["schema"] != nil && top["type"] == nil && top["$schema"] == nil {
		return "", errors.New("it has a schema inside a request or an answer of the REST API; jq -r .schema takes that out")
	}
	return text + "\n", nil
}

// topFields returns nothing unless the text is a JSON object.
func topFields(text string) (fields map[string]any) {
	_ = json.Unmarshal([]byte(text), &fields)
	return fields
}

// GuessType returns a schema's format, if its file's name or its text leaves no doubt. Both Avro's schemas and JSON Schema's are
// saved as .json, and one such as {"type": "string"} could be either.
func GuessType(name, text string) (_ sr.SchemaType, sure bool) {
	top := topFields(text)
	kind, _ := top["type"].(string)
	switch extension := strings.ToLower(filepath.Ext(name)); {
	case extension == ".avsc":
		return sr.TypeAvro, true
	case extension == ".proto", strings.HasPrefix(text, "syntax"), strings.HasPrefix(text, "edition"):
		return sr.TypeProtobuf, true
	case kind == "record", kind == "enum", kind == "fixed":
		return sr.TypeAvro, true
	case kind == "object", top["$schema"] != nil:
		return sr.TypeJSON, true
	}
	return sr.TypeAvro, false
}
