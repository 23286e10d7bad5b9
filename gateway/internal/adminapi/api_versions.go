package adminapi

import (
	"context"
	"maps"
	"regexp"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/gateway/internal/api"
)

var legalSoftware = regexp.MustCompile(`^[a-zA-Z0-9]([a-zA-Z0-9.-]*[a-zA-Z0-9])?$`)

// APIVersions serves v0-5. Any other version is answered in v0, so that a newer client can step down.
func (h *Handlers) APIVersions(_ context.Context, r *api.Request, req *kmsg.ApiVersionsRequest) kmsg.Response {
	resp := api.ResponseTo[*kmsg.ApiVersionsResponse](req)
	keys := slices.Sorted(maps.Keys(h.APIs))
	own := h.APIs[kmsg.ApiVersions]
	named := legalSoftware.MatchString(req.ClientSoftwareName) && legalSoftware.MatchString(req.ClientSoftwareVersion)
	switch {
	case req.Version < own.Min || req.Version > own.Max:
		resp.Version, resp.ErrorCode, keys = 0, kerr.UnsupportedVersion.Code, []kmsg.Key{kmsg.ApiVersions}
	case req.Version >= 3 && !named, (req.ClusterID == nil) != (req.NodeID == -1):
		resp.ErrorCode, keys = kerr.InvalidRequest.Code, nil
	case req.ClusterID != nil && (*req.ClusterID != h.ClusterID || req.NodeID != h.Members.NodeID()):
		resp.ErrorCode, keys = kerr.RebootstrapRequired.Code, nil
	}
	if resp.ErrorCode == 0 {
		r.Conn.Software = req.ClientSoftwareName
		addFeatures(resp)
	}
	for _, key := range keys {
		resp.ApiKeys = append(resp.ApiKeys,
			kmsg.ApiVersionsResponseApiKey{ApiKey: int16(key), MinVersion: h.APIs[key].Min, MaxVersion: h.APIs[key].Max})
	}
	return resp
}

// features lists Kafka's feature flags. Each is reported as finalized at its highest version, as on a new Kafka 4.4 cluster.
var features = []kmsg.ApiVersionsResponseSupportedFeature{
	{Name: "group.version", MaxVersion: 1},                    // KIP-848.
	{Name: "metadata.version", MinVersion: 7, MaxVersion: 33}, // 4.4-IV2. Consoles take the broker's release from it.
	{Name: "share.version", MaxVersion: 2},                    // KIP-932, with dead letters.
	{Name: "streams.version", MaxVersion: 1},                  // KIP-1071.
	{Name: "transaction.version", MaxVersion: 2},              // KIP-890, which Java uses only if it is finalized.
}

func addFeatures(resp *kmsg.ApiVersionsResponse) {
	resp.FinalizedFeaturesEpoch = 1
	for _, f := range features {
		resp.FinalizedFeatures = append(resp.FinalizedFeatures,
			kmsg.ApiVersionsResponseFinalizedFeature{Name: f.Name, MinVersionLevel: f.MaxVersion, MaxVersionLevel: f.MaxVersion})
		// Clients that send v3 fail on a feature whose lowest version is 0.
		if resp.Version >= 4 || f.MinVersion > 0 {
			resp.SupportedFeatures = append(resp.SupportedFeatures, f)
		}
	}
}
