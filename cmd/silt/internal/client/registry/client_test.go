package registry

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/silt/silt/internal/web"
)

func TestAnAddressThatWasWorkedOutMustBeOfTheSameCluster(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.Header().Set(web.ClusterHeader, "dev") }))
	defer server.Close()
	address, err := ParseURL(" " + server.URL + "/\r\n")
	if err != nil {
		t.Fatal(err)
	}
	for cluster, accepted := range map[string]bool{"dev": true, "production": false} {
		if err := CheckCluster(t.Context(), Endpoint{URL: address}, cluster); (err == nil) != accepted {
			t.Errorf("for the brokers of %s: got %v", cluster, err)
		}
	}
}

func TestAWrongAddressIsRefusedWithoutItsPassword(t *testing.T) {
	for _, text := range []string{"ann:secret@localhost:8081", "https://ann:1/secret@localhost", "https://ann:secret%@localhost"} {
		if _, err := ParseURL(text); err == nil || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: got %v", text, err)
		}
	}
}
