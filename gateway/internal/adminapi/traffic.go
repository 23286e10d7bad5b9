package adminapi

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/gateway/internal/api"
	"github.com/silt/silt/internal/traffic"
)

// addTraffic answers the query of silt cluster top, if the request has one.
func (h *Handlers) addTraffic(ctx context.Context, r *api.Request, req *kmsg.DescribeClusterRequest, resp *kmsg.DescribeClusterResponse) {
	req.UnknownTags.Each(func(tag uint32, query []byte) {
		if tag != traffic.Tag {
			return
		}
		report, err := h.reportTraffic(ctx, r, query)
		if err != nil {
			resp.ErrorCode, resp.ErrorMessage = api.AdminCodes.Explain(err)
			return
		}
		resp.UnknownTags.Set(traffic.Tag, report)
	})
}

// reportTraffic needs Describe on the cluster, and names only the topics that the caller may describe.
func (h *Handlers) reportTraffic(ctx context.Context, r *api.Request, query []byte) ([]byte, error) {
	if err := r.Permit.Cluster(); err != nil {
		return nil, err
	}
	var q traffic.Query
	err := json.Unmarshal(query, &q)
	if err == nil {
		err = q.Validate()
	}
	if err != nil {
		return nil, api.Refuse(kerr.InvalidRequest, "%v", err)
	}
	ctx, cancel := context.WithTimeout(ctx, api.AdminTimeout)
	defer cancel()
	if q.Topic != "" {
		if err := h.checkReportedTopic(ctx, r, q.Topic); err != nil {
			return nil, err
		}
	}
	report, err := h.Traffic.Report(ctx, q, func(topic string) bool { return r.Permit.MayOnTopic(kmsg.ACLOperationDescribe, topic) })
	if err != nil {
		return nil, err
	}
	return json.Marshal(report)
}

// checkReportedTopic asks Postgres only about a topic that is not known, so that traffic can be watched while Postgres is down.
func (h *Handlers) checkReportedTopic(ctx context.Context, r *api.Request, name string) error {
	if h.Topics.ByName(name) != nil {
		return r.Permit.Topic(name)
	}
	_, err := api.ConfirmTopics(ctx, h.Topics, r.Permit).FindNamed(name)
	if errors.Is(err, kerr.UnknownTopicOrPartition) {
		return api.Refuse(kerr.UnknownTopicOrPartition, "there is no topic %q", name)
	}
	return err
}
