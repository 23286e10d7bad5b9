//go:build compat

package console

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/silt/silt/internal/testkit/silttest"
)

func (b *browser) typed(field string) string {
	b.t.Helper()
	return run(b, chromedp.Evaluate[string](fmt.Sprintf(`document.querySelector('[name=%s]').value`, field)))
}

// target returns the path and query of the first link that has this text, or "" if there is none.
func (b *browser) target(text string) string {
	b.t.Helper()
	find := fmt.Sprintf(`[...document.querySelectorAll('a[href]')].find(e => e.textContent == %q)?.href ?? ''`, text)
	return strings.TrimPrefix(run(b, chromedp.Evaluate[string](find)), b.site)
}

// fetch gets a response without the browser.
func (b *browser) fetch(path string) (status int, _ http.Header, body []byte) {
	b.t.Helper()
	response, err := http.Get(b.site + path)
	must(b.t, err)
	defer response.Body.Close()
	body, err = io.ReadAll(response.Body)
	must(b.t, err)
	return response.StatusCode, response.Header, body
}

// photographBoth checks the page at a phone's width too.
func (b *browser) photographBoth(name string) {
	b.t.Helper()
	b.photograph(name)
	run(b, chromedp.EmulateViewport(390, 720))
	want(b.t, "what is wrong on a phone", run(b, chromedp.Evaluate[[]string](audit)), []string{})
	b.photograph(name + "-phone")
	run(b, chromedp.EmulateViewport(1280, 720))
}

func downloadedValues(b *browser) (values []any) {
	b.t.Helper()
	_, _, body := b.fetch(b.target("Download this page"))
	for line := range bytes.Lines(body) {
		var record struct{ Value any }
		must(b.t, json.Unmarshal(line, &record))
		values = append(values, record.Value)
	}
	return values
}

// valuesAlong returns the values of this page and of all those that a link leads on to, sorted.
func valuesAlong(b *browser, link string) []string {
	b.t.Helper()
	values := b.column(0, valueColumn)
	for pages := 0; b.target(link) != "" && pages < 20; pages++ {
		b.click(link)
		values = append(values, b.column(0, valueColumn)...)
	}
	return slices.Sorted(slices.Values(values))
}

func TestWhereIsMyRecord(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "a")
	b := newBrowser(t, c.gateways[0].HTTP())
	for name, story := range map[string]func(*testing.T, *cluster, *browser){
		"searching a wide topic": searchWideTopic, "old and tied timestamps": showOddTimestamps, "records that are gone": linkToGoneRecords,
		"downloading": downloadRecords, "following": followRecords, "by keyboard": searchByKeyboard,
	} {
		t.Run(name, func(t *testing.T) {
			own, tab := *c, *b
			own.tb, tab.t = t, t
			story(t, &own, &tab)
		})
	}
}

func searchWideTopic(t *testing.T, c *cluster, b *browser) {
	const partitions = 2000
	c.createTopic("wide", partitions, nil)
	var records []*kgo.Record
	var anns, parcels []string
	for p := range int32(partitions) {
		r := &kgo.Record{Topic: "wide", Partition: p, Key: fmt.Append(nil, "ann", p), Value: fmt.Appendf(nil, "letter %04d", p)}
		if p%400 == 7 {
			r.Key, anns = []byte("ann"), append(anns, string(r.Value))
		} else if p%30 == 0 {
			r.Headers = []kgo.RecordHeader{{Key: "kind", Value: []byte("Zoë's parcel")}}
			parcels = append(parcels, string(r.Value)+"\nkind\nZoë's parcel")
		}
		records = append(records, r)
	}
	c.produce(c.client(), records...)

	for _, key := range []string{"ann", "+ann+", "0x61+6E6e"} {
		b.open("/topics/wide/records?key=" + key)
		want(t, "the records of "+key, valuesAlong(b, "Continue"), anns)
		wantText(t, b.text(), "The search is complete")
	}
	b.open("/topics/wide/records?text=ZO%C3%8B")
	wantText(t, b.text(), "Offsets still to read", "Newest first within each partition.")
	b.photographBoth("search")
	want(t, "the records with a text", valuesAlong(b, "Continue"), parcels)
	b.open("/topics/wide/records?text=parcel&from=start")
	want(t, "the same, forwards", valuesAlong(b, "Newer"), parcels)
	b.open("/topics/wide")
	wantText(t, b.text(), "from the 16 partitions that were written last")
	b.open("/topics/wide/records?partition=7&key=nobody")
	wantText(t, b.text(), "No record here matches.")
	b.photographBoth("search-none")
}

func searchByKeyboard(t *testing.T, c *cluster, b *browser) {
	c.createTopic("people", 1, nil)
	c.produce(c.client(), &kgo.Record{Topic: "people", Key: []byte("ann"), Value: []byte("tea")}, &kgo.Record{Topic: "people", Key: []byte("bob")})
	tabTo := func(text string) {
		for tabs := 0; b.eval(`document.activeElement.textContent`) != text; tabs++ {
			want(t, "the keyboard reaches "+text, tabs < 50, true)
			run(b, chromedp.KeyEvent("\t"))
		}
	}
	b.open("/topics/people/records")
	run(b, chromedp.KeyEvent("/"))
	b.eval(`document.activeElement.select()`) // Unlike a keyboard, the driver types the slash even though the page has taken the key.
	run(b, chromedp.KeyEvent("ann"))
	b.arrive(chromedp.KeyEvent("\r"))
	want(t, "the records of the key", b.column(0, valueColumn), []string{"tea"})
	tabTo("Follow")
	run(b, chromedp.KeyEvent("\r"))
	b.await(`document.body.innerText.includes('Following since') && document.activeElement.textContent == 'Stop'`)
	run(b, chromedp.KeyEvent("\r"))
	b.await(`document.body.innerText.includes('Following has stopped')`)
	tabTo("0")
	b.arrive(chromedp.KeyEvent("\r"))
	tabTo("Download the value")
}

func showOddTimestamps(t *testing.T, c *cluster, b *browser) {
	c.createTopic("clocks", 3, nil)
	var records []*kgo.Record
	for n := range int32(90) {
		stamp := []time.Time{noon, noon, noon.AddDate(-1, 0, 0)}[n%3]
		records = append(records, &kgo.Record{Topic: "clocks", Partition: n % 3, Timestamp: stamp, Value: fmt.Append(nil, n)})
	}
	c.produce(c.client(), records...)
	b.open("/topics/clocks")
	want(t, "the partitions of the newest", strings.Join(b.column(0, 0), ""), "01010101012")
	b.click("Browse")
	wantText(t, b.text(), "These partitions have only older records: 2")
	b.photographBoth("records")
	want(t, "all pages", valuesAlong(b, "Older"), slices.Sorted(slices.Values(numbers(0, 90))))
}

func linkToGoneRecords(t *testing.T, c *cluster, b *browser) {
	admin, producer := kadm.NewClient(c.client()), c.client()
	c.createTopic("latest", 1, map[string]*string{"cleanup.policy": new("compact,delete"), "min.cleanable.dirty.ratio": new("0")})
	var records []*kgo.Record
	for n, key := range []string{"a", "b", "c", "d", "c", "e"} {
		records = append(records, &kgo.Record{Topic: "latest", Key: []byte(key), Value: []byte(strconv.Itoa(n))})
	}
	c.produce(producer, records...)
	c.produce(producer, &kgo.Record{Topic: "latest", Key: []byte("f")}) // Key compaction keeps the last batch whole.
	b.open("/topics/latest/records")
	deleted, compacted, kept := b.target("0"), b.target("2"), b.target("3")

	var before kadm.Offsets
	before.AddOffset("latest", 0, 1, -1)
	_, err := admin.DeleteRecords(t.Context(), before)
	must(t, err)
	want(t, "a deleted record", b.try(deleted), http.StatusGone)
	wantText(t, b.text(), "The record at offset 0 of partition 0 is gone", "before offset 1")

	config := c.config
	config.Args = []string{"--compact-interval=50ms"}
	compactor, err := silttest.StartCompactor(t.Context(), config)
	must(t, err)
	defer compactor.Kill()
	eventually(t, "key compaction", func() bool {
		status, _, _ := b.fetch(compacted)
		return status == http.StatusGone
	})
	b.try(compacted)
	wantText(t, b.text(), "Key compaction has removed it")
	b.photographBoth("record-gone")
	b.click("Records from here on")
	wantText(t, b.text(), "is gone", "The list begins at the next record.")
	want(t, "an offset to come", b.try("/topics/latest/records?from=7&only"), http.StatusNotFound)

	b.open(kept)
	_, err = admin.DeleteTopic(t.Context(), "latest")
	must(t, err)
	c.createTopic("latest", 1, nil)
	want(t, "a record of a deleted topic", b.try(kept), http.StatusGone)
	wantText(t, b.text(), "Its topic was deleted")
}

func downloadRecords(t *testing.T, c *cluster, b *browser) {
	const key, page = "x\"\r\nSet-Cookie: a=b", "<html><script>alert(1)</script>"
	large := bytes.Repeat([]byte("\x00\xff\r\n"), 200_000)
	c.createTopic("files", 1, nil)
	var records []*kgo.Record
	for _, value := range [][]byte{[]byte(page), large, large, {}, nil} {
		records = append(records, &kgo.Record{Topic: "files", Key: []byte(key), Value: value, Timestamp: noon})
	}
	c.produce(c.client(), records...)

	b.open("/topics/files/records/?from=0&only")
	b.photographBoth("record")
	for link, sent := range map[string]string{"key": key, "value": page} {
		_, header, body := b.fetch(b.target("Download the " + link))
		want(t, "the "+link, []string{string(body), header.Get("Content-Type"), header.Get("X-Content-Type-Options"), header.Get("Content-Disposition")},
			[]string{sent, "application/octet-stream", "nosniff", "attachment; filename=files-0-0-" + link + ".bin"})
	}
	_, _, body := b.fetch("/topics/files/records/bytes?from=1")
	want(t, "a large value is exact", bytes.Equal(body, large), true)
	status, _, _ := b.fetch("/topics/files/records/bytes?from=4")
	want(t, "a null value", status, http.StatusNotFound)

	b.open("/topics/files/records/")
	encoded, _ := json.Marshal(large)
	binary := map[string]any{"base64": strings.Trim(string(encoded), `"`)}
	want(t, "the lines are whole", fmt.Sprint(downloadedValues(b)) == fmt.Sprint([]any{page, binary, binary, "", nil}), true)
}

func followRecords(t *testing.T, c *cluster, b *browser) {
	const markup = `tea </pre><img src=x onerror=alert(1)>`
	c.createTopic("live", 2, nil)
	producer := c.client()
	send := func(partition int32, value string) {
		c.produce(producer, &kgo.Record{Topic: "live", Partition: partition, Value: []byte(value)})
	}
	send(0, "old tea")
	b.open("/topics/live/records/?text=tea")
	b.press("Follow")
	b.await(`document.body.innerText.includes('Following since')`)
	send(0, "milk")
	send(1, "green tea")
	send(0, markup)
	b.await(`document.querySelectorAll('#live tbody tr').length >= 2`)
	want(t, "the new records", b.column(0, valueColumn), []string{markup, "green tea"})
	b.photographBoth("follow")

	statuses := map[int]int{}
	for range 8 {
		response, err := http.Get(b.site + "/topics/live/records/follow")
		must(t, err)
		defer response.Body.Close()
		statuses[response.StatusCode]++
	}
	want(t, "eight more followers", statuses, map[int]int{http.StatusOK: 7, http.StatusTooManyRequests: 1})
	send(1, "black tea")
	b.await(`document.body.innerText.includes('black tea')`)
	b.press("Stop")
	b.await(`document.body.innerText.includes('Following has stopped')`)
	eventually(t, "a follower's turn to come free", func() bool {
		response, err := http.Get(b.site + "/topics/live/records/follow")
		must(t, err)
		defer response.Body.Close()
		return response.StatusCode == http.StatusOK
	})
}
