package conformance

import (
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/internal/testkit/wire"
)

func apiVersionsRequest() *kmsg.ApiVersionsRequest {
	req := kmsg.NewPtrApiVersionsRequest()
	req.ClientSoftwareName, req.ClientSoftwareVersion = "conformance", "1.0"
	return req
}

// wantServed checks that the connection is still open and in step.
func (c *client) wantServed() {
	c.t.Helper()
	wantCode(c.t, ask(c, apiVersionsRequest()).ErrorCode, noError)
}

func TestApiVersionsAdvertisesTheExpectedRanges(t *testing.T) {
	forEachVersion(t, kmsg.ApiVersions, func(t *testing.T, c *client, _ int16) {
		resp := ask(c, apiVersionsRequest())
		wantCode(t, resp.ErrorCode, noError)
		advertised := advertisedVersions(resp)
		for key := range apis {
			expected := servedVersions(key)
			if key == kmsg.Produce {
				expected.min = 0 // Even on Kafka, because librdkafka compresses only if it sees v0.
			}
			got, ok := advertised[key]
			want(t, key.Name()+" is advertised", ok, true)
			want(t, key.Name(), got, expected)
		}
		if !broker.isKafka { // Kafka has more APIs than the suite covers.
			want(t, "all that is advertised", advertised, siltVersions())
		}
	})
}

// Consoles take the broker's release from this.
func TestApiVersionsAnnouncesTheMetadataVersionOfKafka44(t *testing.T) {
	const name, oldest, level = "metadata.version", 7, 33
	for version := int16(3); version <= apis[kmsg.ApiVersions].max; version++ {
		resp := ask(connect(t).pin(kmsg.ApiVersions, version), apiVersionsRequest())
		finalized := only(t, slices.DeleteFunc(resp.FinalizedFeatures, func(f kmsg.ApiVersionsResponseFinalizedFeature) bool { return f.Name != name }))
		want(t, "finalized", versionRange{finalized.MinVersionLevel, finalized.MaxVersionLevel}, versionRange{level, level})
		supported := only(t, slices.DeleteFunc(resp.SupportedFeatures, func(f kmsg.ApiVersionsResponseSupportedFeature) bool { return f.Name != name }))
		want(t, "supported", versionRange{supported.MinVersion, supported.MaxVersion}, versionRange{oldest, level})
	}
}

func TestApiVersionsFromTheFutureGetsTheRangeToRetryWith(t *testing.T) {
	c := connect(t)
	req := apiVersionsRequest()
	req.Version = apis[kmsg.ApiVersions].max + 1
	must(t, c.conn.Write(wire.Frame(req, 7, "future")))

	frame, err := c.conn.ReadFrame()
	must(t, err)
	resp := &kmsg.ApiVersionsResponse{Version: 0}
	must(t, wire.Decode(frame, 7, resp))
	wantCode(t, resp.ErrorCode, kerr.UnsupportedVersion)
	want(t, "range of ApiVersions", advertisedVersions(resp)[kmsg.ApiVersions], servedVersions(kmsg.ApiVersions))
	c.wantServed()
}

func TestApiVersionsRefusesIllegalSoftwareNames(t *testing.T) {
	c := connect(t)
	for _, name := range []string{"", "two words", "-dash"} {
		req := apiVersionsRequest()
		req.ClientSoftwareName = name
		wantCode(t, ask(c, req).ErrorCode, kerr.InvalidRequest)
	}
	c.wantServed()
}

func TestApiVersionsChecksWhomTheClientMeantToReach(t *testing.T) {
	cluster := ask(connect(t), metadataRequest()).ClusterID
	for name, tc := range map[string]struct {
		cluster *string
		node    int32
		want    *kerr.Error
	}{
		"this broker":      {cluster, nodeID, noError},
		"another broker":   {cluster, nodeID + 1, kerr.RebootstrapRequired},
		"another cluster":  {new("other"), nodeID, kerr.RebootstrapRequired},
		"only the cluster": {cluster, -1, kerr.InvalidRequest},
		"only the broker":  {nil, nodeID, kerr.InvalidRequest},
	} {
		t.Run(name, func(t *testing.T) {
			req := apiVersionsRequest()
			req.ClusterID, req.NodeID = tc.cluster, tc.node
			wantCode(t, ask(connect(t), req).ErrorCode, tc.want)
		})
	}
}

// On Silt, each API's own cases show that these versions work.
func TestVersionsThatKafkaDropped(t *testing.T) {
	for key, api := range apis {
		for version := api.siltMin; version < api.kafkaMin; version++ {
			t.Run(fmt.Sprintf("%s v%d", key.Name(), version), func(t *testing.T) {
				c := connect(t).pin(key, version)
				req := key.Request()
				if produce, ok := req.(*kmsg.ProduceRequest); ok {
					produce.Acks = 1
				}
				c.send(req)
				_, err := c.conn.Receive()
				want(t, "answered", err == nil, pick(oldVersions, false, true))
			})
		}
	}
}
