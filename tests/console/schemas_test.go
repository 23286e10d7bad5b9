//go:build compat

package console

import (
	"net/http"
	"net/url"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr"
)

func TestSchemasAreShownWithTheirChangesAndDecodeRecords(t *testing.T) {
	t.Parallel()
	const marquee = "<marquee>a/b&c"
	c := newCluster(t)
	g := c.start("--admin-password", adminPassword, "--web", "127.0.0.1:0")
	registry, err := sr.NewClient(sr.URLs("http://"+g.HTTP()+"/registry"), sr.BasicAuth("admin", adminPassword), sr.HTTPClient(&http.Client{Timeout: waitTimeout}))
	must(t, err)
	register := func(subject, text string) string {
		id, err := registry.RegisterSchema(t.Context(), subject, sr.Schema{Schema: text}, -1, -1)
		must(t, err)
		header, err := new(sr.ConfluentHeader).AppendEncode(nil, id, nil)
		must(t, err)
		return string(header)
	}
	const order = `{"type":"record","name":"Order","doc":"<marquee>","fields":[{"name":"item","type":"string"},{"name":"cents","type":`
	first, name := register("orders-value", order+`"int"}]}`), register(marquee, `"string"`)
	second := register("orders-value", order+`"long"},{"name":"gift","type":"boolean","default":false}]}`)
	c.createTopic("orders", 1, nil)
	for _, r := range [][2]string{{name + "\x06ann", first + "\x06tea\xa4\x13"}, {"bob", second + "\x12<marquee>\x02\x01"}, {"cut", first + "\x06t"}} {
		c.produce(c.client(), &kgo.Record{Topic: "orders", Key: []byte(r[0]), Value: []byte(r[1])})
	}

	_, err = g.Get(t.Context(), "/schemas")
	want(t, "a refusal without a login", err != nil, true)
	b := newBrowser(t, g.HTTP()).logIn("admin", adminPassword)
	b.tour("schemas", "/schemas", "/schemas?id=3", "/topics/orders/records")
	wantText(t, b.text(), `{"item":"tea","cents":1234}`, `{"item":"<marquee>","cents":1,"gift":true}`, "Not decoded: it does not fit schema 1")
	for query, offsets := range map[string][]string{"text=1234": {"0"}, "key=ann": {"0"}, "text=" + url.QueryEscape(`"GIFT":true`): {"1"}, "text=1234&format=hex": nil} {
		b.open("/topics/orders/records?" + query)
		want(t, "the offsets of "+query, b.column(0, 1), offsets)
	}
	b.open("/topics/orders/records?from=1&only")
	wantText(t, b.text(), `"gift": true`)
	b.open("/topics/orders")
	b.click("Schema 3")
	wantText(t, b.text(), "Changes from version 1", "Version 2 reads the data of version 1", "Version 1 cannot read all of the data of version 2", "cents")
	want(t, "what was removed", b.eval(`[...document.querySelectorAll('del')].map(e => e.innerText.trim()).join()`), `"type": "int"`)
	wantText(t, b.eval(`[...document.querySelectorAll('ins')].map(e => e.innerText).join()`), `"long"`, `"gift"`)

	b.open("/schemas")
	want(t, "the subjects", b.rows(0), [][]string{{marquee, "Avro", "1", "1", "2"}, {"orders-value", "Avro", "2", "2", "3"}})
	b.click(marquee)
	wantText(t, b.text(), `"string"`)
	for _, path := range []string{"?subject=none", "?subject=%00", "?subject=", "?subject=orders-value&version=9", "?id=99"} {
		want(t, "the status of "+path, b.try("/schemas"+path), 404)
	}
}
