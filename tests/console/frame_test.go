//go:build compat

package console

import (
	"fmt"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/silt/silt/internal/testkit/netfault"
	"github.com/silt/silt/internal/testkit/pgtest"
)

func (b *browser) eval(expression string) string {
	b.t.Helper()
	return run(b, chromedp.Evaluate[string](`String(`+expression+`)`))
}

func TestTablesSortFilterAndRefreshWithoutTakingTheFocus(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "a")
	var names []string
	for n := range 60 {
		names = append(names, fmt.Sprintf("Topic-%02d", n))
	}
	client := c.client()
	_, err := kadm.NewClient(client).CreateTopics(t.Context(), 1, -1, nil, names...)
	must(t, err)
	c.produce(client, &kgo.Record{Topic: "Topic-57"})

	b := newBrowser(t, c.gateways[0].HTTP())
	b.open("/topics")
	run(b, chromedp.KeyEvent("\t"))
	want(t, "the first stop of the keyboard, and its outline",
		b.eval(`[document.activeElement.textContent, getComputedStyle(document.activeElement).outlineStyle]`), "Skip to the content,solid")
	b.press("Offsets")
	want(t, "the largest, from the second page", b.column(0, 0)[0], "Topic-57")
	want(t, "the focus after sorting", b.eval(`document.activeElement.textContent`), "Offsets")

	// The row with the focus moves to the top.
	const state = `[document.activeElement.textContent, getSelection(), scrollY]`
	b.eval(`[document.querySelector('[href$=Topic-20]').focus(), getSelection().selectAllChildren(document.activeElement), scrollTo(0, 300),
		document.documentElement.style.overflowAnchor = 'none']`)
	c.produce(client, &kgo.Record{Topic: "Topic-20"}, &kgo.Record{Topic: "Topic-20"})
	eventually(t, "the new figure", func() bool { row := b.rows(0)[0]; return row[0] == "Topic-20" && row[2] == "2" })
	want(t, "the focus, selection and scroll", b.eval(state), "Topic-20,Topic-20,300")

	run(b, chromedp.KeyEvent("/"))
	b.eval(`document.activeElement.select()`) // Unlike a keyboard, the driver types the slash even though the page has taken the key.
	run(b, chromedp.KeyEvent("c-5 TOP"))
	b.await(`!document.querySelector('[aria-busy]')`)
	want(t, "the filtered rows", b.column(0, 0), append(append([]string{"Topic-57"}, names[50:57]...), names[58:]...))
	want(t, "the field, and the address", b.eval(`[document.activeElement.value, location.search]`), "c-5 TOP,?q=c-5+TOP&sort=-offsets")

	_, err = chromedp.Call(b.ctx, emulation.SetScriptExecutionDisabled, emulation.SetScriptExecutionDisabledParams{Value: true})
	must(t, err)
	b.open("/topics")
	b.click("Offsets")
	b.fill("q", "7")
	b.click("Filter")
	want(t, "the rows without the script", b.column(0, 0)[:2], []string{"Topic-57", "Topic-07"})
}

func TestEveryPageSaysSinceWhenPostgresIsUnreachable(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	link := netfault.New(t, pgtest.Addr(c.config.Postgres))
	c.config.Postgres = pgtest.Via(c.config.Postgres, link.Addr())
	b := newBrowser(t, c.start().HTTP())
	c.createTopic("orders", 1, nil)
	paths := b.menu()
	b.open("/topics")

	link.Cut()
	const warned = `/Postgres is unreachable.*since \d{4}-\d\d-\d\d \d\d:\d\d:\d\d UTC/.test(document.body.innerText)`
	b.await(warned + ` && /figures are old/.test(document.body.innerText)`)
	want(t, "the rows that the open page keeps", b.column(0, 0), []string{"orders"})
	b.photograph("outage-open")
	for _, path := range append(paths, "/topics/orders/records", "/nowhere") {
		_, _, page := b.fetch(path)
		wantText(t, string(page), "Postgres is unreachable")
	}
	b.open("/traffic")
	want(t, "a topic's size and cost", b.rows(0)[0][6:], []string{"unknown", "unknown"})
	b.photograph("outage-traffic")
	want(t, "the status of a page that needs Postgres", b.try("/topics/orders"), 503)
	want(t, "its warning, and when it tries again", b.eval(`[`+warned+`, document.querySelector('main').dataset.refresh]`), "true,2000")
	b.photograph("outage")

	link.Heal()
	b.await(`document.querySelector('h1').textContent == 'orders' && !` + warned)
}
