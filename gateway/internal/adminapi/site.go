package adminapi

import (
	"encoding/json"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/internal/web"
)

// addSite says where this gateway serves HTTP, if the request asks. That is how the commands find the schema registry.
func (h *Handlers) addSite(req *kmsg.DescribeClusterRequest, resp *kmsg.DescribeClusterResponse) {
	req.UnknownTags.Each(func(tag uint32, _ []byte) {
		if tag == web.SiteTag {
			site, _ := json.Marshal(h.Site) // It holds only strings and a bool.
			resp.UnknownTags.Set(tag, site)
		}
	})
}
