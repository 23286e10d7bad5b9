// Package registrytest calls the schema registry over HTTP, and checks its answers.
package registrytest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
)

// A Client calls one registry. Its URL ends in /registry, and may have a user and a password.
type Client struct {
	TB     testing.TB
	URL    string
	Header http.Header
	HTTP   *http.Client // Nil means the default one.
}

// Do sends a request such as "GET /subjects", and returns the status and the body. It may be called from any goroutine.
func (c Client) Do(request, body string) (status int, answer string, _ error) {
	method, path, _ := strings.Cut(request, " ")
	req, err := http.NewRequestWithContext(c.TB.Context(), method, c.URL+path, strings.NewReader(body))
	if err != nil {
		return 0, "", err
	}
	req.Header.Set("Content-Type", "application/vnd.schemaregistry.v1+json")
	for name, values := range c.Header {
		req.Header[name] = values
	}
	resp, err := cmp.Or(c.HTTP, http.DefaultClient).Do(req)
	if err != nil {
		return 0, "", err
	}
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	return resp.StatusCode, strings.ReplaceAll(string(text), "\n", ""), err
}

// Want stops the test unless a request gets the status, and an answer that has each of the parts. It returns the answer.
func (c Client) Want(request, body string, status int, parts ...string) string {
	c.TB.Helper()
	got, answer, err := c.Do(request, body)
	if err != nil || got != status {
		c.TB.Fatalf("%.100s: got %d %.500s (%v), want %d", request, got, answer, err, status)
	}
	for _, part := range parts {
		if !strings.Contains(answer, part) {
			c.TB.Fatalf("%.100s: %s is not in %.500s", request, part, answer)
		}
	}
	return answer
}

// Refused stops the test unless a request gets one of Confluent's five-digit error codes.
func (c Client) Refused(request, body string, code int, parts ...string) string {
	c.TB.Helper()
	return c.Want(request, body, code/100, append(parts, fmt.Sprintf(`"error_code":%d`, code))...)
}

// Register registers a schema, and returns its id.
func (c Client) Register(subject, body string) int {
	c.TB.Helper()
	var answer struct{ ID int }
	if err := json.Unmarshal([]byte(c.Want("POST /subjects/"+subject+"/versions", body, http.StatusOK)), &answer); err != nil {
		c.TB.Fatal(err)
	}
	return answer.ID
}

// Body returns a request's body with a schema's text, and further members such as `"id":7`.
func Body(text string, members ...string) string {
	return "{" + strings.Join(append(members, fmt.Sprintf(`"schema":%q`, text)), ",") + "}"
}

// Record returns an Avro record named Order, with an int field for each name. A name that ends in ? has a default.
func Record(names ...string) string {
	var fields []string
	for _, name := range names {
		if bare, optional := strings.CutSuffix(name, "?"); optional {
			fields = append(fields, fmt.Sprintf(`{"name":%q,"type":"int","default":0}`, bare))
		} else {
			fields = append(fields, fmt.Sprintf(`{"name":%q,"type":"int"}`, name))
		}
	}
	return `{"type":"record","name":"Order","fields":[` + strings.Join(fields, ",") + `]}`
}

// Referring returns the body of a schema that uses the Order of a subject's version.
func Referring(subject string, version int) string {
	return Body(`{"type":"array","items":"Order"}`, fmt.Sprintf(`"references":[{"name":"Order","subject":%q,"version":%d}]`, subject, version))
}
