package cluster

import (
	"crypto/tls"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/uuid"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/text/encoding/unicode"

	"github.com/silt/silt/internal/testkit/authtest"
	"github.com/silt/silt/internal/testkit/pgtest"
)

const (
	firstOrder = `{"type": "record", "name": "Order", "fields": [
  {"name": "item", "type": "string"}, {"name": "cents", "type": "long"}]}`
	secondOrder = `{"type": "record", "name": "Order", "fields": [
  {"name": "item", "type": "string"}, {"name": "cents", "type": "long"}, {"name": "note", "type": "string", "default": ""}]}`
	brokenOrder = `{"type": "record", "name": "Order", "fields": [{"name": "customer", "type": "string"}]}`
	basket      = `{"type": "record", "name": "Basket", "fields": [{"name": "order", "type": "Order"}]}`
)

type shownVersion struct {
	Version, ID int
	Deleted     bool
}

type shownSubject struct {
	Compatibility, Mode struct{ Value, From string }
	Versions            []shownVersion
}

func (s shell) register(subject, text string, more ...string) shownVersion {
	s.t.Helper()
	return decoded[shownVersion](s.piping(text), append(flags("schemas", "register", subject, "-"), more...)...)
}

func (s shell) subject(name ...string) shownSubject {
	s.t.Helper()
	return decoded[shownSubject](s, append(flags("schemas", "describe"), name...)...)
}

func (g gateway) registryURL() string { return "http://" + g.HTTP() + "/registry" }

// proxyRegistry returns another address of a gateway's registry. A request for which refuse is true gets an error instead.
func (g gateway) proxyRegistry(refuse func(*http.Request) bool) string {
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: g.HTTP()})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if refuse(r) {
			http.Error(w, `{"error_code":50001,"message":"out of order"}`, http.StatusInternalServerError)
			return
		}
		proxy.ServeHTTP(w, r)
	}))
	g.t.Cleanup(server.Close)
	return server.URL + "/registry"
}

func TestCLIWorksWithSchemas(t *testing.T) {
	g := newCluster(t).start("--group-initial-delay=1ms")
	for name, test := range map[string]func(gateway, shell){
		"subjects": managesSubjects, "files": readsSchemaFiles, "formats": encodesEveryFormat, "bad records": outlastsBadRecords,
		"bad lines": refusesBadLines, "a failing registry": stopsWithoutTheRegistry, "headers": decodesByHeaders,
		"a source's login": logsInToTheSource,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := g
			g.t = t
			test(g, g.shell())
		})
	}
}

func managesSubjects(g gateway, sh shell) {
	const subject = "a/b c-value"
	first := sh.register(subject, firstOrder)
	sh.piping(brokenOrder).wantFailure("customer", "schemas", "check", subject, "-")
	sh.piping(brokenOrder).wantFailure("customer", "schemas", "register", subject, "-")
	sh.piping(`{"type": "record"}`).wantFailure("name", "schemas", "check", "new", "-")
	wantText(g.t, sh.piping(firstOrder).run("schemas", "check", "new", "-"), "would take")
	sh.register(subject, secondOrder, "--dry-run")
	want(g.t, "the versions after a dry run", sh.subject(subject).Versions, []shownVersion{first})
	second := sh.register(subject, secondOrder)
	want(g.t, "an old version again", sh.register(subject, firstOrder), first)
	wantRow(g.t, sh.run("schemas"), `"`+subject+`"`, "AVRO", "2", fmt.Sprint(second.ID), "live")
	want(g.t, "what is shown, registered again", sh.register(subject, sh.run("schemas", "show", "--id", fmt.Sprint(second.ID))), second)

	sh.run("schemas", "alter", subject, "--compatibility", "Full-Transitive", "--mode", "readonly")
	want(g.t, "the level", sh.subject(subject).Compatibility.Value, "FULL_TRANSITIVE")
	sh.wantFailure("READONLY", "schemas", "delete", subject, "--yes")
	sh.run("schemas", "alter", subject, "--compatibility", "default", "--mode", "default")
	want(g.t, "whose level it is", sh.subject(subject).Compatibility.From, "registry")

	sh.wantFailure("a subject needs a name", "schemas", "alter", ".", "--compatibility", "none")
	sh.wantFailure("a version is a number", "schemas", "delete", subject, "", "--yes")
	sh.wantFailure("--yes", "schemas", "delete", subject)
	sh.run("schemas", "delete", subject, "--permanent", "--yes", "--dry-run")
	sh.run("schemas", "delete", subject, "latest", "--yes")
	want(g.t, "the versions", sh.subject(subject).Versions, []shownVersion{first, {2, second.ID, true}})
	wantText(g.t, sh.run("schemas", "show", subject, "2"), `"note"`)
	sh.run("schemas", "delete", subject, "--permanent", "--yes")
	sh.wantFailure("there is no subject", "schemas", "describe", subject)
}

func readsSchemaFiles(g gateway, sh shell) {
	clean := sh.register("files", firstOrder)
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(firstOrder)
	must(g.t, err)
	for name, text := range map[string]string{"ORDER.AVSC": "\ufeff" + strings.ReplaceAll(firstOrder, "\n", "\r\n") + "\r\n\r\n", "order.json": wide} {
		file := filepath.Join(g.t.TempDir(), name)
		must(g.t, os.WriteFile(file, []byte(text), 0o600))
		want(g.t, name, decoded[shownVersion](sh, "schemas", "register", " files ", file), clean)
	}
	for text, complaint := range map[string]string{
		"{\"doc\": \"caf\xe9\"}": "UTF-8", " \n": "empty", `{"schema": "\"int\""}`: "jq -r .schema", `{"type": "string"}`: "--type",
	} {
		sh.piping(text).wantFailure(complaint, "schemas", "register", "doubtful", "-")
	}
}

func encodesEveryFormat(g gateway, sh shell) {
	sh.register("order", firstOrder)
	sh.register("name", `"string"`, "--type", "avro")
	for topic, c := range map[string]struct {
		schema, line      string
		register, produce []string
	}{
		"avro":  {basket, `{"order":{"item":"tea","cents":9007199254740993}}`, flags("--reference", "Order=order"), nil},
		"proto": {`syntax = "proto3"; message A {} message B { string item = 1; }`, `{"item":"tea"}`, nil, flags("--schema-message", "B")},
		"json":  {`{"type": "object", "required": ["item"]}`, `{"item":"tea"}`, nil, nil},
	} {
		sh.register(topic+"-value", c.schema, c.register...)
		encoding := append(flags("--schema", topic+"-value", "--key-schema", "name"), c.produce...)
		lines := `"ann"|` + c.line + "\n" + `"bob"|null` + "\n"
		sh.piping("\ufeff" + strings.ReplaceAll(lines, "\n", "\r\n\r\n")).run(append(flags("produce", topic, "--key-separator", "|"), encoding...)...)
		sh.wantOutput(lines, "consume", topic, "--decode", "--key-separator", "|")
		sh.wantOutput(c.line+"\n", "consume", topic, "--decode", "--key", "ann", "--grep", `"item":"tea"`)

		stored := g.records(topic, 2)
		want(g.t, "the key after its schema's id", string(stored[0].Key[5:]), "\x06ann")
		want(g.t, "a tombstone", stored[1].Value == nil, true)
		sh.wantOutput(string(stored[0].Value)+"\n\n", "consume", topic)

		whole := sh.piping(sh.run("consume", topic, "--decode", "--json"))
		whole.wantFailure("needs --key-schema", "produce", topic+"-copy", "--json")
		whole.run(append(flags("produce", topic+"-copy", "--json"), encoding...)...)
		sh.wantOutput(sh.run("consume", topic, "--key-separator", "|"), "consume", topic+"-copy", "--key-separator", "|")
	}
}

func decodesByHeaders(g gateway, sh shell) {
	header := func(name string, v shownVersion, indexPath string) kgo.RecordHeader {
		var found struct{ GUID uuid.UUID }
		must(g.t, json.Unmarshal([]byte(g.schemaRegistry().Want(fmt.Sprint("GET /schemas/ids/", v.ID), "", http.StatusOK)), &found))
		return kgo.RecordHeader{Key: name, Value: []byte("\x01" + string(found.GUID[:]) + indexPath)}
	}
	key := header("__key_schema_id", sh.register("headed-key", `"string"`, "--type=avro"), "")
	value := header("__value_schema_id", sh.register("headed-value", `syntax = "proto3"; message A {} message B { string item = 1; }`), "\x02\x02")
	sh.run("topics", "create", "headed")
	g.store("headed", &kgo.Record{Key: []byte("\x06ann"), Value: []byte("\x0a\x03tea"), Headers: []kgo.RecordHeader{key, value}})
	const line = `"ann"|{"item":"tea"}` + "\n"
	sh.wantOutput(line, "consume", "headed", "--decode", "--key-separator", "|")
	sh.piping(sh.run("consume", "headed", "--decode", "--json")).
		run("produce", "headed-copy", "--json", "--key-schema=headed-key", "--schema=headed-value", "--schema-message=B")
	sh.wantOutput(line, "consume", "headed-copy", "--decode", "--key-separator", "|")

	value.Value[1]++
	g.store("headed", &kgo.Record{Value: []byte("x"), Headers: []kgo.RecordHeader{value}})
	wantText(g.t, sh.run("consume", "headed", "--decode", "--json"), "does not have it")
}

func outlastsBadRecords(g gateway, sh shell) {
	sh.register("mixed-value", firstOrder)
	sh.run("topics", "create", "mixed")
	sh.piping(`{"item":"\u001b[2J\u009b","cents":1}`).run("produce", "mixed", "--schema", "mixed-value")
	good := g.records("mixed", 1)[0].Value
	g.store("mixed", kgo.StringRecord("plain"), kgo.StringRecord("\x00\x7f\x00\x00\x00"), kgo.SliceRecord(good[:7]), kgo.SliceRecord(good))
	out, complaints, err := sh.try("consume", "mixed", "--decode")
	must(g.t, err)
	wantHarmless(g.t, out)
	wantText(g.t, out, "plain\n"+`{"base64":"AH8AAAA="}`)
	want(g.t, "the good records", strings.Count(out, `"cents":1`), 2)
	wantText(g.t, complaints, "offset 1 of partition 0", "does not begin with a schema's id", "does not have it", "does not fit schema")
	want(g.t, "the marked records", strings.Count(sh.run("consume", "mixed", "--decode", "--json"), `"value_error"`), 3)
}

func refusesBadLines(_ gateway, sh shell) {
	const good = `{"item":"tea","cents":1}` + "\n"
	sh.register("lines-value", firstOrder)
	sh.wantFailure("there is no subject", "produce", "never", "--schema", "lines")
	sh.wantFailure("never", "topics", "describe", "never")
	for line, complaint := range map[string]string{`{"item":"tea","cents":"x"}`: "cents", `{"cents":1}`: "item", `{`: "not JSON"} {
		_, said, err := sh.piping(good+"\n"+line+"\n"+good).try("produce", "lines", "--schema", "lines-value")
		want(sh.t, "a failure", err != nil, true)
		wantText(sh.t, said, "line 3", complaint, "Acknowledged: 1 record")
	}
	sh.wantOutput(strings.Repeat(good, 3), "consume", "lines", "--decode")
}

func stopsWithoutTheRegistry(g gateway, sh shell) {
	const line = `{"item":"tea","cents":1}` + "\n"
	sh.register("held-value", firstOrder)
	sh.piping(line).run("produce", "held", "--schema", "held-value")
	failing := g.proxyRegistry(func(r *http.Request) bool { return strings.Contains(r.URL.Path, "/ids/") })
	sh.wantFailure("out of order", "consume", "held", "--decode", "--grep", "tea", "--registry", failing)
	sh.wantFailure("out of order", "consume", "held", "--decode", "--group", "held", "--registry", failing)
	sh.wantOutput(line, "consume", "held", "--decode", "--group", "held")
	sh.wantFailure("/registry", "schemas", "--registry", "http://"+g.HTTP())
	sh.wantFailure("http://", "schemas", "--registry", g.HTTP())
}

func (s securedCluster) usesSchemas() {
	const line = `{"item":"tea","cents":1}` + "\n"
	s.admin.run("topics", "create", "typed")
	writer, reader, stranger := s.newUser("typed-writer", "--produce=typed"), s.newUser("typed-reader", "--consume=typed"), s.newUser("typed-stranger")
	writer.register("typed-value", firstOrder)
	writer.piping(line).run("produce", "typed", "--schema", "typed-value")
	reader.wantOutput(line, "consume", "typed", "--decode")
	reader.piping(secondOrder).wantFailure("silt acls allow typed-reader --produce typed", "schemas", "register", "typed-value", "-")
	stranger.wantFailure("silt acls allow typed-stranger --consume typed", "schemas", "show", "typed-value")
	stranger.wantOutput("[]\n", "schemas", "--json")
	s.as("typed-reader", "wrong").wantFailure("check --user and --password", "schemas", "--registry", s.gateway.registryURL())

	tty := s.as("typed-reader", "").onTerminal("consume", "typed", "--decode")
	tty.await("Password of")
	tty.press(userPassword + "\r")
	wantText(s.t, tty.wantExit(0), line)
}

func TestImportCopiesARegistryIntoASecuredOne(t *testing.T) {
	c := newCluster(t)
	ca := authtest.NewAuthority(t)
	source := (&cluster{t: t, postgres: pgtest.Database(t), bucket: folderURL(t.TempDir())}).start()
	target := securedCluster{gateway: c.start(securedFlags(ca, "--web=127.0.0.1:0")...), ca: ca}.in(t)
	from, to := source.shell(), target.admin
	from.register("gone", `"int"`, "--type=avro")
	from.run("schemas", "delete", "gone", "--permanent", "--yes")
	from.register("z/order", firstOrder)
	from.register("z/order", secondOrder)
	from.register("basket", basket, "--reference", "Order=z/order:1")
	from.run("schemas", "alter", "z/order", "--compatibility=none")
	from.register("z/order", brokenOrder)
	from.run("schemas", "delete", "z/order", "2", "--yes")
	to.run("schemas", "alter", "basket", "--mode=readonly")

	address := source.proxyRegistry(func(r *http.Request) bool {
		if r.Method != http.MethodGet || r.Header.Get("Authorization") != "" {
			t.Errorf("the source got %s %s with the login %q", r.Method, r.URL, r.Header.Get("Authorization"))
		}
		return false
	})
	type result struct{ Copied, Deleted, Present int }
	wantModes := func() {
		t.Helper()
		want(t, "the modes", flags(to.subject().Mode.Value, to.subject("basket").Mode.Value), flags("READWRITE", "READONLY"))
	}
	want(t, "a dry run", decoded[result](to, "schemas", "import", address, "--dry-run"), result{4, 1, 0})
	var copies atomic.Int32
	failing := target.gateway.proxyRegistry(func(r *http.Request) bool { return isCopy(r) && copies.Add(1) == 2 })
	to.wantFailure("out of order", "schemas", "import", address, "--registry", failing)
	wantModes()
	target.killImport(address, isCopy)
	to.piping(`"int"`).wantFailure("if that was killed, run it again", "schemas", "register", "new", "-", "--type=avro")
	want(t, "the rest", decoded[result](to, "schemas", "import", address), result{3, 1, 1})
	wantModes()
	from.run("schemas", "alter", "basket", "--compatibility=full")
	var modes atomic.Int32 // The third is the first that is put back, when nothing is left to copy.
	target.killImport(address, func(r *http.Request) bool {
		return r.Method == http.MethodPut && strings.Contains(r.URL.Path, "/mode") && modes.Add(1) == 3
	})
	want(t, "the same again", decoded[result](to, "schemas", "import", address), result{0, 0, 4})
	wantModes()
	to.wantOutput(from.run("schemas", "describe", "z/order"), "schemas", "describe", "z/order")
	to.wantOutput(from.run("schemas", "show", "basket", "--json"), "schemas", "show", "basket", "--json")

	to.run("schemas", "alter", "basket", "--mode=default")
	to.run("schemas", "delete", "basket", "--permanent", "--yes")
	want(t, "an erased schema under its own id", decoded[result](to, "schemas", "import", address), result{1, 0, 3})

	taken := to.register("here", `"long"`, "--type=avro")
	want(t, "the source's next id", from.register("there", `"float"`, "--type=avro").ID, taken.ID)
	from.register("harmless", `"double"`, "--type=avro")
	before := to.run("schemas", "--deleted")
	to.wantFailure(fmt.Sprintf(`version 1 of "there" has id %d, which is another schema's here`, taken.ID), "schemas", "import", address)
	to.wantOutput(before, "schemas", "--deleted")
	to.run("schemas", "delete", "here", "--permanent", "--yes")
	to.wantFailure("before that was deleted permanently", "schemas", "import", address)
	to.wantFailure("there is no subject", "schemas", "show", "harmless")
}

func isCopy(r *http.Request) bool {
	return r.Method == http.MethodPost && strings.HasSuffix(r.URL.Path, "/versions")
}

// killImport runs an import, and kills it at a request, which does not reach the registry.
func (s securedCluster) killImport(source string, at func(*http.Request) bool) {
	s.t.Helper()
	process := make(chan *os.Process, 1)
	cmd := s.admin.command("schemas", "import", source, "--registry", s.gateway.proxyRegistry(func(r *http.Request) bool {
		return at(r) && (<-process).Kill() == nil
	}))
	must(s.t, cmd.Start())
	process <- cmd.Process
	wantText(s.t, fmt.Sprint(cmd.Wait()), "killed")
}

func logsInToTheSource(g gateway, sh shell) {
	ca := authtest.NewAuthority(g.t)
	own, caller := ca.Issue(named("source")), ca.Issue(named("importer"))
	pair, err := tls.LoadX509KeyPair(own.File, own.KeyFile)
	must(g.t, err)
	source := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		user, password, _ := r.BasicAuth()
		switch {
		case user+":"+password != "key:se/cr@t" && r.Header.Get("Authorization") != "Bearer token":
			w.WriteHeader(http.StatusUnauthorized)
		case r.URL.Path == "/config":
			fmt.Fprint(w, `{"compatibilityLevel":"BACKWARD"}`)
		default:
			fmt.Fprint(w, "[]")
		}
	}))
	source.TLS = &tls.Config{Certificates: []tls.Certificate{pair}, ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: ca.Client(nil).RootCAs}
	source.StartTLS()
	g.t.Cleanup(source.Close)
	importing := func(more ...string) []string {
		return append(flags("schemas", "import", source.URL, "--source-client-cert", caller.File, "--source-client-key", caller.KeyFile), more...)
	}
	sh.wantFailure("certificate", importing("--source-token=token")...)
	sh.wantFailure("check --source-user", importing("--source-ca", ca.File, "--source-token=wrong")...)
	sh.wantFailure("needs both", importing("--source-ca", ca.File, "--source-user=key")...)
	wantText(g.t, sh.run(importing("--source-ca", ca.File, "--source-token=token")...), "Copied 0 versions")
	wantText(g.t, g.shell("SILT_SOURCE_PASSWORD=se/cr@t\r\n").run(importing("--source-ca", ca.File, "--source-user=key")...), "Copied 0 versions")
}
