package protobuf

import (
	"embed"
	"errors"
	"strings"

	"github.com/bufbuild/protocompile"
	_ "google.golang.org/genproto/googleapis/type/calendarperiod" // Each of these registers a file of google/type.
	_ "google.golang.org/genproto/googleapis/type/color"
	_ "google.golang.org/genproto/googleapis/type/date"
	_ "google.golang.org/genproto/googleapis/type/datetime"
	_ "google.golang.org/genproto/googleapis/type/dayofweek"
	_ "google.golang.org/genproto/googleapis/type/decimal"
	_ "google.golang.org/genproto/googleapis/type/expr"
	_ "google.golang.org/genproto/googleapis/type/fraction"
	_ "google.golang.org/genproto/googleapis/type/interval"
	_ "google.golang.org/genproto/googleapis/type/latlng"
	_ "google.golang.org/genproto/googleapis/type/localized_text"
	_ "google.golang.org/genproto/googleapis/type/money"
	_ "google.golang.org/genproto/googleapis/type/month"
	_ "google.golang.org/genproto/googleapis/type/phone_number"
	_ "google.golang.org/genproto/googleapis/type/postaladdress"
	_ "google.golang.org/genproto/googleapis/type/quaternion"
	_ "google.golang.org/genproto/googleapis/type/timeofday"
	"google.golang.org/protobuf/reflect/protoregistry"
)

//go:embed builtin
var builtin embed.FS

var errNoImport = errors.New("no reference has this name, and it is not built in")

// standard has the files of google/protobuf that come with protoc.
var standard = protocompile.WithStandardImports(protocompile.CompositeResolver{})

// findImport looks among a schema's references and the files that are compiled into Silt, and nowhere else.
func findImport(path string, references map[string]string) (protocompile.SearchResult, error) {
	// The other built-in files are linked to the standard ones, so a second copy of one would clash with the first.
	if found, err := standard.FindFileByPath(path); err == nil {
		return found, nil
	}
	if text, ok := references[path]; ok {
		return read(path, text)
	}
	if text, err := builtin.ReadFile("builtin/" + path); err == nil {
		return read(path, string(text))
	}
	if file, err := protoregistry.GlobalFiles.FindFileByPath(path); err == nil && strings.HasPrefix(path, "google/type/") {
		return protocompile.SearchResult{Desc: file}, nil
	}
	return protocompile.SearchResult{}, errNoImport
}
