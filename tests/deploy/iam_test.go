//go:build deploy

package deploy

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/silt/silt/internal/testkit/pgtest"
	"github.com/silt/silt/internal/testkit/s3test"
	"github.com/silt/silt/internal/testkit/silttest"
)

// MinIO enforces the policy here. It understands AWS's policy language, but may not behave exactly as AWS does.
func TestIAMPolicyLetsSiltWorkAndKeepsItToItsPrefix(t *testing.T) {
	t.Parallel()
	store := s3test.Start(t)
	bucket, keys := store.NewBucket(t), settings(store.Env()...)
	policy := strings.NewReplacer("BUCKET", bucket, "PREFIX", "logs").Replace(read(t, inRepo("deploy/iam-policy.json")))
	for _, args := range [][]string{
		{"admin", "user", "add", "store", "limited", "limited-secret"},
		{"admin", "policy", "create", "store", "silt", write(t, "policy.json", policy)},
		{"admin", "policy", "attach", "store", "silt", "--user=limited"},
	} {
		output(t, withEnv(tool(t, "mc", args...),
			fmt.Sprintf("MC_HOST_store=http://%s:%s@%s", keys["AWS_ACCESS_KEY_ID"], keys["AWS_SECRET_ACCESS_KEY"], store.Addr())))
	}
	cfg := silttest.Config{
		Binary: binary, Postgres: pgtest.Database(t), Bucket: store.S3URL(bucket + "/logs"),
		Env: slices.Concat(store.Env(), []string{
			"AWS_ACCESS_KEY_ID=limited", "AWS_SECRET_ACCESS_KEY=limited-secret",
			"SILT_GROUP_INITIAL_DELAY=0s", "SILT_COMPACT_INTERVAL=100ms", "SILT_DELETE_GRACE=2s", "SILT_UNDELETE_WINDOW=0",
		}),
	}
	gateway, err := silttest.StartGateway(t.Context(), cfg)
	must(t, err)
	t.Cleanup(gateway.Kill)
	topic := roundTrip(t, kgo.SeedBrokers(gateway.Addr()))
	source := startSource(t, nil)
	source.startMirror(t, cfg)
	source.awaitCopy(t, kgo.SeedBrokers(gateway.Addr()))
	output(t, withEnv(tool(t, binary, "check", "--deep", "--postgres", cfg.Postgres, "--bucket", cfg.Bucket), cfg.Env...))

	startTables(t, cfg)
	awaitTable(t, topic, gateway.HTTP(), kgo.SeedBrokers(gateway.Addr()))
	output(t, withEnv(tool(t, binary, "tables", "drop", topic, "--yes", "--postgres", cfg.Postgres, "--bucket", cfg.Bucket), cfg.Env...))

	compactor, err := silttest.StartCompactor(t.Context(), cfg)
	must(t, err)
	t.Cleanup(compactor.Kill)
	_, err = kadm.NewClient(newClient(t, kgo.SeedBrokers(gateway.Addr()))).DeleteTopic(waitContext(t), topic)
	must(t, err)
	eventually(t, func() error {
		if !counted(t, compactor.HTTP(), `silt_compactor_deleted_segments_total{kind="dead"}`) {
			return errors.New("the compactor has deleted nothing:\n" + compactor.Log())
		}
		return nil
	})

	cfg.Postgres, cfg.Bucket = pgtest.Database(t), store.S3URL(bucket+"/other")
	stray, err := silttest.StartGateway(t.Context(), cfg)
	if err == nil {
		stray.Kill()
	}
	if !strings.Contains(strings.ToLower(fmt.Sprint(err)), "denied") {
		t.Fatalf("a gateway on another prefix: got %v, want a denial", err)
	}
}
