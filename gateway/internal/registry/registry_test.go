package registry

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/silt/silt/internal/testkit/pgtest"
	"github.com/silt/silt/internal/testkit/registrytest"
	"github.com/silt/silt/metadata"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

var body, record, referring = registrytest.Body, registrytest.Record, registrytest.Referring

const ok = http.StatusOK

type rig struct {
	registrytest.Client
	store    *metadata.Store
	postgres string
}

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func newRig(tb testing.TB) rig {
	if t, isTest := tb.(*testing.T); isTest {
		t.Parallel()
	}
	cfg := metadata.Config{URL: pgtest.Database(tb), Logger: slog.New(slog.DiscardHandler)}
	check(tb, metadata.Migrate(tb.Context(), cfg))
	store, err := metadata.Open(tb.Context(), cfg)
	check(tb, err)
	tb.Cleanup(store.Close)
	server := httptest.NewServer(New(Config{Store: store.Schemas, Policy: store.Policy.Current, Logger: slog.Default()}))
	tb.Cleanup(server.Close)
	tb.Cleanup(func() {
		check(tb, store.Schemas.Audit(context.Background(), func(fault string) { tb.Error(fault) }))
	})
	return rig{registrytest.Client{TB: tb, URL: server.URL + Prefix}, store, cfg.URL}
}

func (r rig) wantID(subject, body string, id int) {
	r.TB.Helper()
	if got := r.Register(subject, body); got != id {
		r.TB.Fatalf("%s: got id %d, want %d", subject, got, id)
	}
}

func TestSubjectsShareAnIDAndRegisteringAgainAddsNoVersion(t *testing.T) {
	r := newRig(t)
	r.wantID("a", body(record("x")), 1)
	r.wantID("a", "\ufeff"+body(strings.ReplaceAll(record("x"), ",", " ,\r\n ")), 1)
	r.wantID("a", body(record("x", "y?"), `"id":-1`, `"version":-1`), 2)
	r.wantID("dir%2Fb", body(record("x")), 1)
	r.Want("GET ", "", ok, "{}")
	r.Want("GET /subjects", "", ok, `["a","dir/b"]`)
	r.Want("GET /subjects?subjectPrefix=:*:d", "", ok, `["dir/b"]`)
	r.Want("GET /subjects?offset=1&limit=1", "", ok, `["dir/b"]`)
	r.Want("GET /subjects/a/versions?limit=-1", "", ok, `[1,2]`)
	r.Want("GET /subjects/a/versions/latest", "", ok, `"subject":"a","version":2,"id":2`)
	r.Want("GET /subjects/a/versions/1/schema", "", ok, `"name":"x"`)
	r.Want("GET /schemas/ids/1/versions", "", ok, `[{"subject":"a","version":1},{"subject":"dir/b","version":1}]`)
	r.Want("GET /schemas/ids/1/subjects", "", ok, `["a","dir/b"]`)
	r.Want("GET /schemas?latestOnly=True&limit=1", "", ok, `[{"subject":"a","version":2`)
	r.Want("POST /subjects/a", body(record("x")), ok, `"version":1,"id":1`)
	var first struct{ GUID string }
	check(t, json.Unmarshal([]byte(r.Want("GET /schemas/ids/1?fetchMaxId=true", "", ok, `"maxId":2`)), &first))
	r.Want("GET /schemas/guids/"+first.GUID, "", ok, `"id":1`)

	r.Refused("POST /subjects/a", body(record("z")), codeNoSchema)
	r.Refused("POST /subjects/none", body(record("z")), codeNoSubject)
	r.Refused("GET /subjects/a/versions/3", "", codeNoVersion)
	r.Refused("GET /subjects/a/versions/0", "", codeInvalidVersion)
	r.Refused("GET /schemas/ids/3", "", codeNoSchema)
	r.Want("GET /associations/resources/-/a", "", http.StatusNotFound, `"error_code":404`)
}

func TestNormalizingFindsASchemaWhosePropertiesAreInAnotherOrder(t *testing.T) {
	r := newRig(t)
	one, other := body(`{"type":"string","b":1,"a":2}`), body(`{"type":"string","a":2,"b":1}`)
	r.wantID("s", one, 1)
	r.Refused("POST /subjects/s", other, codeNoSchema)
	r.Want("POST /subjects/s?normalize=True", other, ok, `"id":1`)
	r.Want("PUT /config", `{"normalize":true}`, ok)
	r.wantID("s", other, 1)
}

func TestALevelDecidesWhichVersionsAreCompared(t *testing.T) {
	r := newRig(t)
	r.Register("s", body(record("x")))
	r.Want("POST /subjects/s/versions", body(record("x", "y")), http.StatusConflict, `\"y\"`, "version 1", "BACKWARD")
	r.Register("s", body(record("x", "y?")))
	third := body(record("x", "y"))
	r.Want("POST /compatibility/subjects/s/versions", third, ok, `"is_compatible":true`)
	r.Want("POST /compatibility/subjects/s/versions/1", third, ok, `"is_compatible":false`, "version 1")
	r.Want("POST /compatibility/subjects/new/versions/latest", third, ok, `"is_compatible":true`)
	r.Refused("GET /config/s", "", codeNoConfig)
	r.Want("GET /config/s?defaultToGlobal=true", "", ok, `{"compatibilityLevel":"BACKWARD"}`)
	r.Want("PUT /config", `{"compatibility":" backward_transitive"}`, ok, `{"compatibility":"BACKWARD_TRANSITIVE"}`)
	r.Want("POST /subjects/s/versions", third, http.StatusConflict)
	r.Want("PUT /config/s", `{"compatibility":"NONE"}`, ok)
	r.Register("s", third)
	r.Want("DELETE /config/s", "", ok, "NONE")
	r.Refused("PUT /config/s", `{"compatibility":"SIDEWAYS"}`, codeInvalidLevel)
	r.Refused("PUT /config/s", `{"alias":"t"}`, codeNotPermitted)
}

func TestADeletedIDNeverNamesAnotherSchema(t *testing.T) {
	r := newRig(t)
	r.wantID("s", body(record("x")), 1)
	r.wantID("s", body(record("x", "y?")), 2)
	r.Refused("DELETE /subjects/s/versions/2?permanent=true", "", codeVersionNotDeleted)
	r.Want("DELETE /subjects/s/versions/latest", "", ok, "2")
	r.Refused("DELETE /subjects/s/versions/2", "", codeVersionDeleted)
	r.Want("GET /schemas/ids/2", "", ok)
	r.Want("POST /subjects/s/versions", body(record("x", "z?")), ok, `"id":3`, `"version":3`)
	r.Refused("DELETE /subjects/s?permanent=true", "", codeSubjectNotDeleted)
	r.Want("DELETE /subjects/s", "", ok, "[1,3]")
	r.Refused("DELETE /subjects/s", "", codeSubjectDeleted)
	r.Want("GET /subjects", "", ok, "[]")
	r.Want("GET /subjects?deleted=true", "", ok, `["s"]`)
	r.Want("DELETE /subjects/s?permanent=true", "", ok, "[1,2,3]")
	r.Refused("GET /schemas/ids/2", "", codeNoSchema)
	if usage := r.store.Schemas.Usage(); usage.Bytes != 0 || usage.Entries != 3 {
		t.Errorf("three erased schemas count as %+v", usage)
	}

	r.Want("POST /subjects/s/versions", body(record("other")), ok, `"id":4`, `"version":1`)
	r.wantID("t", body(record("x")), 1)
	r.Want("PUT /mode/u", `{"mode":"import"}`, ok)
	r.Refused("POST /subjects/u/versions", body(record("another"), `"id":2`), codeNotPermitted, "names another schema")
}

func TestAVersionStaysWhileASchemaRefersToIt(t *testing.T) {
	r := newRig(t)
	r.Refused("POST /subjects/list/versions", referring("order", 1), codeInvalidSchema, "does not exist")
	r.Register("order", body(record("x")))
	r.wantID("list", referring("order", -1), 2)
	r.Want("GET /schemas/ids/2", "", ok, `"references":[{"name":"Order","subject":"order","version":1}]`)
	r.Want("GET /subjects/order/versions/1/referencedby", "", ok, "[2]")
	r.Refused("DELETE /subjects/order", "", codeReferenced)
	r.Want("DELETE /subjects/list", "", ok)
	r.Want("DELETE /subjects/order", "", ok)
	r.Refused("POST /subjects/list/versions", referring("order", 1), codeInvalidSchema, "is deleted")
	r.Refused("DELETE /subjects/order?permanent=true", "", codeReferenced)
	r.Want("DELETE /subjects/list?permanent=true", "", ok)
	r.Want("DELETE /subjects/order?permanent=true", "", ok)

	r.Register("order", body(record("other")))
	r.wantID("list", referring("order", 1), 4) // The same text now means another schema.
}

func TestAnImportKeepsIDsAndVersionsAndSkipsTheChecks(t *testing.T) {
	r := newRig(t)
	r.Register("old", body(record("x")))
	imported := body(record("y"), `"id":70`, `"version":5`, `"guid":"00000000-0000-0000-0000-000000000009"`)
	r.Refused("POST /subjects/old/versions", imported, codeNotPermitted)
	r.Refused("PUT /mode", `{"mode":"IMPORT"}`, codeNotPermitted, "force")
	r.Want("PUT /mode?force=true", `{"mode":"IMPORT"}`, ok)
	r.wantID("old", imported, 70)
	r.wantID("old", imported, 70)
	r.wantID("twin", body(record("y"), `"id":9`), 9)
	r.Want("GET /schemas/guids/00000000-0000-0000-0000-000000000009", "", ok, `"id":70`)
	r.Refused("POST /subjects/old/versions", body(record("z"), `"id":71`, `"version":5`), codeNotPermitted)
	r.Refused("POST /subjects/old/versions", body(record("z")), codeNotPermitted)
	r.Want("PUT /mode", `{"mode":"READONLY"}`, ok)
	r.wantID("old", body(record("y")), 70)
	r.Refused("DELETE /subjects/old", "", codeNotPermitted)
	r.Want("DELETE /mode", "", ok, "READONLY")
	r.Want("POST /subjects/old/versions", body(record("y", "z?")), ok, `"id":71`, `"version":6`)
}

func TestOnlyAnImportMayBringADefaultOfTheWrongType(t *testing.T) {
	r := newRig(t)
	sloppy := strings.Replace(record("x?"), `"default":0`, `"default":"none"`, 1)
	r.Refused("POST /subjects/s/versions", body(sloppy), codeInvalidSchema, "default")
	r.Want("PUT /mode/s", `{"mode":"IMPORT"}`, ok)
	r.wantID("s", body(sloppy, `"id":7`), 7)
	r.Want("DELETE /mode/s", "", ok)
	r.wantID("s", body(sloppy), 7)
	r.wantID("s", body(record("x?")), 8)
}

func TestANewVersionKeepsTheRulesOfTheLast(t *testing.T) {
	r := newRig(t)
	r.wantID("s", body(record("x"), `"ruleSet":{"domainRules":[{"name":"encrypt"}]}`, `"metadata":{"properties":{"major":"1"}}`), 1)
	r.wantID("s", body(record("x")), 1)
	r.wantID("s", body(record("x", "y?"), `"metadata":{"properties":{"major":"2"}}`), 2)
	r.Want("GET /schemas/ids/2", "", ok, "encrypt")
	r.Want("GET /subjects/s/metadata?key=major&value=1", "", ok, `"version":1`)
}

func TestProtobufIsServedAsTextOrAsADescriptor(t *testing.T) {
	r := newRig(t)
	r.Register("s", body(`syntax = "proto3"; message A { int32 x = 1; }`, `"schemaType":"PROTOBUF"`))
	var got struct{ Schema string }
	check(t, json.Unmarshal([]byte(r.Want("GET /schemas/ids/1?format=serialized", "", ok, `"schemaType":"PROTOBUF"`)), &got))
	if strings.Contains(got.Schema, " ") {
		t.Errorf("%q is not base64", got.Schema)
	}
	r.Want("POST /subjects/s", body(got.Schema, `"schemaType":"PROTOBUF"`), ok, `"id":1`, "message A")
}

func TestBadRequestsAreRefusedWithTheirCause(t *testing.T) {
	r := newRig(t)
	const register = "POST /subjects/s/versions"
	r.Refused(register, body(`{"type":"nope"}`), codeInvalidSchema)
	r.Refused(register, `{}`, codeInvalidSchema, "is empty")
	r.Refused(register, body(`"int"`, `"schemaType":"XML"`), codeInvalidSchema, "XML")
	r.Refused(register, body(`"int"`+strings.Repeat(" ", 1<<20)), codeInvalidSchema, "limit")
	r.Want(register, `{"schema":{"type":"int"}}`, http.StatusBadRequest, "it takes a string")
	r.Want(register, `{"schema":`, http.StatusBadRequest, "JSON")
	r.Want(register, body(`"int"`, fmt.Sprintf(`"metadata":{"a":%q}`, strings.Repeat("a", maxExtraBytes))), http.StatusBadRequest, "metadata")
	for _, name := range []string{"a%00", "%FF", "a%20", ":.other:a", strings.Repeat("a", maxSubjectBytes+1)} {
		r.Refused("POST /subjects/"+name+"/versions", body(`"int"`), codeInvalidSubject)
	}
	r.Want("GET /subjects", "", ok, "[]")
}

func TestAWebPageCannotWrite(t *testing.T) {
	r := newRig(t)
	r.Register("s", body(`"int"`))
	for _, header := range []http.Header{{"Origin": {"http://localhost"}}, {"Sec-Fetch-Site": {"cross-site"}}} {
		page := r.Client
		page.Header = header
		page.Refused("POST /subjects/t/versions", body(`"int"`), codeDenied)
		page.Refused("DELETE /subjects/s", "", codeDenied)
	}
	r.Header = http.Header{"Content-Type": {"text/plain"}}
	r.Want("POST /subjects/t/versions", body(`"int"`), http.StatusUnsupportedMediaType)
	r.Want("GET /subjects", "", ok, `["s"]`)
}
