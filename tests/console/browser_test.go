//go:build compat

package console

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/chromedp/chromedp"
)

var screenshots = flag.String("screenshots", "", "a folder that gets a picture of every page, at both widths")

// A browser is a tab on one gateway's console.
type browser struct {
	t    *testing.T
	ctx  context.Context
	site string
}

func newBrowser(t *testing.T, address string) *browser {
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.DisableGPU, chromedp.Flag("disable-component-update", true),
		chromedp.Flag("disable-quic", true), chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0), chromedp.StartTimeout(waitTimeout), chromedp.WSURLReadTimeout(waitTimeout))
	ctx, timeOut := context.WithTimeout(context.Background(), 3*waitTimeout)
	ctx, quit := chromedp.NewExecAllocator(ctx, options...)
	ctx, closeTab := chromedp.NewContext(ctx)
	t.Cleanup(func() { closeTab(); quit(); timeOut() })
	b := &browser{t, ctx, "http://" + address}
	run(b, chromedp.EmulateViewport(1280, 720))
	return b
}

func run[T any](b *browser, action chromedp.Action[T]) T {
	b.t.Helper()
	result, err := chromedp.Run(b.ctx, action)
	must(b.t, err)
	return result
}

// audit is a script that lists a page's faults: an element that only a client's text could have made, a
// request to another site, a missing style sheet, or a width beyond the window's.
const audit = `[
	...[...document.querySelectorAll('body script, script:not([src^="/static/"]), iframe, marquee, main img, [onerror], [onload], [onfocus], [style]')].map(e => e.outerHTML),
	...performance.getEntriesByType('resource').map(r => r.name).filter(url => !url.startsWith(location.origin + '/')),
	...getComputedStyle(document.body).margin == '0px' ? [] : ['no style'],
	...document.documentElement.scrollWidth > innerWidth ? ['too wide'] : [],
]`

func (b *browser) arrive(how chromedp.Action[chromedp.Void]) (status int) {
	b.t.Helper()
	response, err := chromedp.RunResponse(b.ctx, how)
	must(b.t, err)
	want(b.t, "what is wrong with "+response.URL, run(b, chromedp.Evaluate[[]string](audit)), []string{})
	return int(response.Status)
}

func (b *browser) try(path string) (status int) {
	b.t.Helper()
	return b.arrive(chromedp.Navigate(b.site + path))
}

func (b *browser) open(path string) {
	b.t.Helper()
	want(b.t, "the status of "+path, b.try(path), 200)
}

// click follows the first link or button that has this text.
func (b *browser) click(text string) {
	b.t.Helper()
	find := fmt.Sprintf(`void [...document.querySelectorAll('a, button')].find(e => e.textContent == %q).click()`, text)
	want(b.t, "the status behind "+text, b.arrive(chromedp.Evaluate[chromedp.Void](find)), 200)
}

// await waits until a script's expression is true.
func (b *browser) await(condition string) {
	b.t.Helper()
	eventually(b.t, condition, func() bool {
		met, err := chromedp.Run(b.ctx, chromedp.Evaluate[bool](`Boolean(`+condition+`)`))
		return err == nil && met // It fails while the page is loading anew.
	})
}

// press clicks the last link or button that has this text, and waits until the page has changed in place.
func (b *browser) press(text string) {
	b.t.Helper()
	run(b, chromedp.Evaluate[chromedp.Void](fmt.Sprintf(
		`{ const e = [...document.querySelectorAll('a, button')].findLast(e => e.textContent == %q); e.focus(); e.click() }`, text)))
	b.await(`!document.querySelector('[aria-busy]')`)
}

func (b *browser) fill(field, value string) {
	b.t.Helper()
	run(b, chromedp.Evaluate[string](fmt.Sprintf(`document.querySelector('[name=%s]').value = %q`, field, value)))
}

func (b *browser) text() string {
	b.t.Helper()
	return run(b, chromedp.Evaluate[string](`document.body.innerText`))
}

// rows returns the cells of the page's nth table.
func (b *browser) rows(nth int) [][]string {
	b.t.Helper()
	return run(b, chromedp.Evaluate[[][]string](fmt.Sprintf(
		`[...[...document.querySelectorAll('table')].at(%d)?.tBodies[0].rows ?? []].map(r => [...r.cells].map(c => c.innerText.trim()))`, nth)))
}

func (b *browser) column(table, nth int) (cells []string) {
	b.t.Helper()
	for _, row := range b.rows(table) {
		cells = append(cells, row[nth])
	}
	return cells
}

func (b *browser) photograph(name string) {
	if *screenshots != "" {
		must(b.t, os.WriteFile(filepath.Join(*screenshots, name+".png"), run(b, chromedp.FullScreenshot(100)), 0o644))
	}
}
