//go:build deploy

package deploy

import (
	"crypto/tls"
	"net/http"
	"testing"
)

// statusOf returns the status of a page, requested with the given Host header.
func statusOf(t *testing.T, url, host string, secure *tls.Config) int {
	t.Helper()
	request, err := http.NewRequestWithContext(waitContext(t), http.MethodGet, url, nil)
	must(t, err)
	request.Host = host
	response, err := (&http.Client{Transport: &http.Transport{TLSClientConfig: secure, DisableKeepAlives: true}}).Do(request)
	must(t, err)
	defer response.Body.Close()
	return response.StatusCode
}
