//go:build compat

package console

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/silt/silt/internal/testkit/silttest"
)

func TestMirroredTopicsShowTheirStateUntilTheyArePromoted(t *testing.T) {
	t.Parallel()
	source, c := newCluster(t, "a"), newCluster(t, "a")
	for _, topic := range []string{"clicks", "orders", "prices"} {
		source.createTopic(topic, 2, nil)
		source.produce(source.client(), &kgo.Record{Topic: topic, Value: []byte("first")})
	}
	config := c.config
	config.Args = []string{"--from", source.gateways[0].Addr(), "--topics=.*", "--sync-interval=200ms"}
	mirror, err := silttest.StartMirror(t.Context(), config)
	must(t, err)
	t.Cleanup(mirror.Kill)
	silt := func(args ...string) string {
		out, err := exec.CommandContext(t.Context(), binary, append(args, "--postgres", config.Postgres)...).CombinedOutput()
		if err != nil {
			t.Fatalf("silt %s: %v\n%s", args, err, out)
		}
		return strings.Join(strings.Fields(string(out)), " ")
	}
	b := newBrowser(t, c.gateways[0].HTTP())
	awaitStates := func(states ...string) {
		eventually(t, strings.Join(states, ", "), func() bool {
			b.open("/mirror")
			return strings.Contains(b.text(), "in all") && slices.EqualFunc(b.column(0, 1), states, strings.HasPrefix)
		})
	}
	awaitStates("caught up", "caught up", "caught up")
	want(t, "the lags", b.column(0, 3), []string{"0", "0", "0"})

	_, err = kadm.NewClient(source.client()).DeleteTopic(t.Context(), "clicks")
	must(t, err)
	source.createTopic("clicks", 2, nil)
	silt("mirror", "promote", "prices", "--yes", "--force")
	awaitStates("stopped", "caught up", "promoted")
	wantText(t, silt("mirror", "status"), "clicks stopped 2 -", "orders caught-up 2 0", "Topic clicks has stopped: ")
	want(t, "a promoted topic is listed", strings.Contains(silt("mirror", "status"), "prices"), false)
	wantText(t, silt("mirror", "status", "--promoted", "--json"), `{"topic":"prices","state":"promoted","partitions":2,"lag":null,`)
	for topic, marked := range map[string]bool{"clicks": true, "orders": true, "prices": false} {
		b.open("/topics/" + topic)
		want(t, topic+" is marked", strings.Contains(b.text(), "refuses producers"), marked)
	}
	b.tour("mirrored", "/mirror", "/topics", "/topics/clicks")
}
