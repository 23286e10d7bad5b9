package transport

import (
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/gateway/internal/api"
	"github.com/silt/silt/gateway/internal/meter"
	"github.com/silt/silt/internal/traffic"
)

// count adds a request that has been served to the metrics of errors and to the traffic. resp is nil if the request gets none.
func (s *Server) count(key kmsg.Key, r *api.Request, resp kmsg.Response) {
	s.Meter.Count(time.Now(), meter.Request{
		Principal: r.Permit.Caller.Principal, ClientID: r.ClientID, API: meteredAs(key), Parts: r.Parts,
		Failed: resp != nil && s.Metrics.countErrors(key, resp),
	})
}

func meteredAs(key kmsg.Key) traffic.API {
	switch key {
	case kmsg.Produce:
		return traffic.Produce
	case kmsg.Fetch:
		return traffic.Fetch
	case kmsg.ShareFetch:
		return traffic.ShareFetch
	default:
		return traffic.Other
	}
}
