package registry

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"mime"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/silt/silt/metadata"
	"github.com/silt/silt/metadata/schemas"
)

const (
	maxSubjectBytes = 512
	// maxBodyBytes leaves room for the escapes that JSON adds to the largest schema.
	maxBodyBytes = 3 << 20
	// A body takes at least minBodyRoom of the bodyRoom, because a small schema can refer to large ones.
	bodyRoom, minBodyRoom = 32 << 20, 1 << 20
)

// A call is one request.
type call struct {
	*Registry
	ctx   context.Context
	w     http.ResponseWriter
	r     *http.Request
	query url.Values

	permit  permit
	subject string // The one in the path, or schemas.Global.
}

func (c *call) run(serve handler) (_ any, err error) {
	// A browser sends one of these headers with every request that can write. It adds the login that its user gave the console,
	// and it can reach loopback, so otherwise any web site could change the registry.
	writes := c.r.Method != http.MethodGet && c.r.Method != http.MethodHead
	if writes && c.r.Header.Get("Origin")+c.r.Header.Get("Sec-Fetch-Site") != "" {
		return nil, refuse(codeDenied, "the registry takes only GET from web pages, and this request has an Origin or Sec-Fetch-Site header")
	}
	if c.permit, err = c.logIn(c.r); err != nil {
		return nil, err
	}
	if name := c.r.PathValue("subject"); name != "" {
		if c.subject, err = subjectName(name); err != nil {
			return nil, err
		}
	}
	if c.r.ContentLength > maxBodyBytes {
		return nil, errTooLarge
	}
	if c.r.ContentLength != 0 {
		room := max(c.r.ContentLength, minBodyRoom)
		if c.r.ContentLength < 0 {
			room = maxBodyBytes
		}
		if err := c.bodies.Acquire(c.ctx, room); err != nil {
			return nil, err
		}
		defer c.bodies.Release(room)
	}
	return serve(c)
}

// subjectName checks a subject's name, and removes the default context from it. The context alone gives schemas.Global.
func subjectName(given string) (string, error) {
	name := strings.TrimPrefix(given, ":.:")
	switch {
	case len(name) > maxSubjectBytes:
		return "", refuse(codeInvalidSubject, "a subject's name can have %d bytes, and this one has %d", maxSubjectBytes, len(name))
	case !utf8.ValidString(name), strings.ContainsFunc(name, unicode.IsControl), strings.Trim(name, " \ufeff") != name:
		return "", refuse(codeInvalidSubject, "a subject's name is UTF-8 without control characters or a space at either end, and %+q is not", name)
	case strings.HasPrefix(name, ":."):
		return "", refuse(codeInvalidSubject, "%q is in a context, and the registry has only the default one", name)
	}
	return name, nil
}

var errTooLarge = refuse(http.StatusRequestEntityTooLarge, "a request can have %d bytes", maxBodyBytes)

// bodyTypes has no type that a web page's form can send.
var bodyTypes = []string{contentType, "application/vnd.schemaregistry+json", "application/json", "application/octet-stream"}

func (c *call) decode(into any) error {
	if given, _, _ := mime.ParseMediaType(c.r.Header.Get("Content-Type")); !slices.Contains(bodyTypes, given) {
		return refuse(http.StatusUnsupportedMediaType, "send the header Content-Type: %s, or application/json", contentType)
	}
	body, err := io.ReadAll(http.MaxBytesReader(c.w, c.r.Body, maxBodyBytes))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return errTooLarge
	}
	if err != nil {
		return refuse(http.StatusBadRequest, "the request's body did not arrive whole")
	}
	if !utf8.Valid(body) {
		return refuse(http.StatusBadRequest, "the request's body is not UTF-8")
	}
	err = json.Unmarshal(bytes.TrimPrefix(body, []byte("\ufeff")), into)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && wrong.Field != "" {
		return refuse(http.StatusBadRequest, "the request's field %q cannot be this %.40s; it takes a %s", wrong.Field, wrong.Value, wrong.Type.Kind())
	}
	if err != nil {
		return refuse(http.StatusBadRequest, "the request's body is not a JSON object: %.200v", err)
	}
	return nil
}

// flag reads a parameter that is true or false. Python's client writes those with a capital.
func (c *call) flag(name string) bool { return strings.EqualFold(c.query.Get(name), "true") }

// shows reports whether a listing is to include something that is deleted softly, or something that is not.
func (c *call) shows(deleted bool) bool {
	if c.flag("deletedOnly") || c.flag("deleted_only") {
		return deleted
	}
	return !deleted || c.flag("deleted")
}

// prefix returns what the names of listed subjects must begin with. A wildcard for the context is the same as none.
func (c *call) prefix() (string, error) {
	prefix := strings.TrimPrefix(strings.TrimPrefix(c.query.Get("subjectPrefix"), ":*:"), ":.:")
	if !utf8.ValidString(prefix) || strings.ContainsFunc(prefix, unicode.IsControl) {
		return "", refuse(codeInvalidSubject, "subjectPrefix must be UTF-8 without control characters")
	}
	return prefix, nil
}

// latest stands for a subject's newest version.
const latest = -1

func (c *call) versionNumber() (int32, error) {
	text := c.r.PathValue("version")
	if strings.EqualFold(text, "latest") {
		return latest, nil
	}
	number, err := strconv.ParseInt(text, 10, 32)
	if err != nil || number < 1 && number != latest {
		return 0, refuse(codeInvalidVersion, "a version is \"latest\" or a number from 1 to 2147483647, and %.40q is not", text)
	}
	return int32(number), nil
}

// readSubject reads the subject in the path, if the caller may read it.
func (c *call) readSubject() (schemas.Subject, error) {
	if err := c.permit.require(toRead, c.subject); err != nil {
		return schemas.Subject{}, err
	}
	return c.cfg.Store.Subject(c.ctx, c.subject)
}

// change calls try with the subject in the path, and does so again whenever another change has come first.
func (c *call) change(try func(schemas.Subject) (any, error)) (any, error) {
	for {
		subject, err := c.cfg.Store.Subject(c.ctx, c.subject)
		if err != nil {
			return nil, err
		}
		if answer, err := try(subject); !errors.Is(err, metadata.ErrConflict) {
			return answer, err
		}
	}
}
