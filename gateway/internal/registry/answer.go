package registry

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"

	"github.com/silt/silt/metadata"
	"github.com/silt/silt/metadata/schemas"
)

const contentType = "application/vnd.schemaregistry.v1+json"

// These are Confluent's error codes. The first three digits of each are the HTTP status.
const (
	codeNoLogin           = 40101
	codeDenied            = 40301
	codeNoSubject         = 40401
	codeNoVersion         = 40402
	codeNoSchema          = 40403
	codeSubjectDeleted    = 40404
	codeSubjectNotDeleted = 40405
	codeVersionDeleted    = 40406
	codeVersionNotDeleted = 40407
	codeNoConfig          = 40408
	codeNoMode            = 40409
	codeIncompatible      = 409
	codeInvalidSchema     = 42201
	codeInvalidVersion    = 42202
	codeInvalidLevel      = 42203
	codeInvalidMode       = 42204
	codeNotPermitted      = 42205
	codeReferenced        = 42206
	codeInvalidSubject    = 42208
	codeStoreError        = 50001
	codeUnavailable       = 50301
)

// A refusal is an error as the client gets it.
type refusal struct {
	Code    int    `json:"error_code"`
	Message string `json:"message"`
}

func refuse(code int, format string, args ...any) *refusal {
	return &refusal{code, fmt.Sprintf(format, args...)}
}

func (r *refusal) Error() string { return r.Message }

func (r *refusal) status() int {
	if r.Code > 999 {
		return r.Code / 100
	}
	return r.Code
}

// storeCodes has the store's errors whose text is meant for clients.
var storeCodes = map[error]int{
	schemas.ErrFull: codeNotPermitted, schemas.ErrNoIDs: codeNotPermitted, schemas.ErrIDTaken: codeNotPermitted,
	schemas.ErrOldRelease: codeUnavailable, schemas.ErrNotArchived: codeUnavailable, schemas.ErrDamaged: codeStoreError,
}

// refusalOf logs an error that is not the client's fault, and tells the client nothing of Postgres.
func (c *call) refusalOf(err error) *refusal {
	if r, ok := errors.AsType[*refusal](err); ok {
		return r
	}
	if c.r.Context().Err() == nil {
		c.logFailure.Do(func() { c.cfg.Logger.Warn("a request to the schema registry failed", "err", err) })
	}
	for known, code := range storeCodes {
		if errors.Is(err, known) {
			return refuse(code, "%v", known)
		}
	}
	if errors.Is(err, metadata.ErrUnknown) {
		return refuse(codeUnavailable, "Postgres did not say whether it has made the change; try again")
	}
	return refuse(codeUnavailable, "the registry is busy, or cannot reach Postgres or the issuer of tokens; try again")
}

// rawText is an answer that is sent as it is.
type rawText string

// A listing is an answer that is a JSON array. It is sent while it is read, so its length takes no memory.
// It stops early, and returns nil, once add has returned false.
type listing func(add func(item any) (more bool)) error

// answer sends a handler's result, and returns the status.
func (c *call) answer(result any, err error) int {
	header := c.w.Header()
	header.Set("Content-Type", contentType)
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Cache-Control", "no-store")
	if err != nil {
		r := c.refusalOf(err)
		if r.Code == codeNoLogin {
			header.Set("WWW-Authenticate", `Basic realm="Silt", charset="UTF-8"`)
		}
		c.w.WriteHeader(r.status())
		c.send(r)
		return r.status()
	}
	switch result := result.(type) {
	case listing:
		return c.sendListing(result)
	case rawText:
		c.write(string(result))
	default:
		c.send(result)
	}
	return http.StatusOK
}

// send and write report whether the client is still there.
func (c *call) send(value any) bool {
	encoder := json.NewEncoder(c.w)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value) == nil
}

func (c *call) write(text string) bool {
	_, err := io.WriteString(c.w, text)
	return err == nil
}

// sendListing applies the parameters offset and limit. A limit that is not positive is no limit.
func (c *call) sendListing(items listing) int {
	skip, _ := strconv.Atoi(c.query.Get("offset"))
	limit, _ := strconv.Atoi(c.query.Get("limit"))
	sent, before := 0, "["
	err := items(func(item any) bool {
		if skip > 0 {
			skip--
			return true
		}
		there := c.write(before) && c.send(item)
		sent, before = sent+1, ","
		return there && sent != limit
	})
	switch {
	case err != nil && sent == 0:
		return c.answer(nil, err)
	case err != nil:
		panic(http.ErrAbortHandler) // This breaks the connection, so that the client cannot take a part of the list for the whole.
	case sent == 0:
		c.write("[")
	}
	c.write("]\n")
	return http.StatusOK
}
