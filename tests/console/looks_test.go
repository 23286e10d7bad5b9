//go:build compat

package console

import (
	"net/url"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
)

// menu returns the path of each page that the menu leads to.
func (b *browser) menu() []string {
	b.open("/connect")
	return run(b, chromedp.Evaluate[[]string](`[...document.querySelectorAll('.menu nav a')].map(a => a.pathname)`))
}

func (b *browser) look(width, height int64, scheme string) {
	run(b, chromedp.EmulateViewport(width, height))
	_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
	})
	must(b.t, err)
}

// tour audits each page in a wide, light window and on a dark phone, and photographs both.
func (b *browser) tour(prefix string, paths ...string) {
	b.t.Helper()
	for _, path := range paths {
		name := prefix + strings.NewReplacer("/", "-", "?id=", "-").Replace(strings.TrimSuffix(path, "/"))
		b.open(path)
		b.photograph(name)
		b.look(390, 800, "dark")
		want(b.t, "what is wrong with "+path+" on a phone", run(b, chromedp.Evaluate[[]string](audit)), []string{})
		b.photograph(name + ".phone")
		b.look(1280, 720, "light")
	}
}

// logIn gives the browser a password, which it remembers.
func (b *browser) logIn(user, password string) *browser {
	run(b, chromedp.Navigate(strings.Replace(b.site, "//", "//"+url.UserPassword(user, password).String()+"@", 1)+"/connect"))
	return b
}

func TestEveryPageOfAnEmptyClusterFitsBothWidthsAndTakesAFinalSlash(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "a")
	b := newBrowser(t, c.gateways[0].HTTP())
	paths := b.menu()
	b.tour("empty", paths...)
	c.createTopic("t", 1, nil)
	b.tour("empty", "/topics/t", "/topics/t/records")
	for _, path := range append(paths[1:], "/topics/t", "/topics/t/records", "/healthz", "/readyz", "/metrics", "/debug/pprof", "/debug/pprof/heap") {
		_, err := c.gateways[0].Get(t.Context(), path+"/")
		must(t, err)
	}
	want(t, "the status of a name with a slash in it", b.try("/topics/t%2F"), 404)
}
