package recordapi

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/gateway/internal/api"
	"github.com/silt/silt/gateway/internal/coordinator"
	"github.com/silt/silt/gateway/internal/group/queue"
	"github.com/silt/silt/gateway/internal/owners"
	"github.com/silt/silt/internal/access"
	"github.com/silt/silt/internal/pause"
	"github.com/silt/silt/metadata/shares"
)

// recordLimitMode is the acquire mode in which MaxRecords is exact.
const recordLimitMode = 1

// fruitlessPause delays the answer to a fetch that ends early without records, because clients fetch again at once.
const fruitlessPause = 100 * time.Millisecond

// ShareFetch serves v1-2. v2 brings renewals and the acquire mode. It never sends a client elsewhere because a route has moved,
// since the client would then drop the acknowledgements that it has not sent yet.
func (h *Handlers) ShareFetch(ctx context.Context, r *api.Request, req *kmsg.ShareFetchRequest) kmsg.Response {
	resp := &shareFetchResponse{ShareFetchResponse: api.ResponseTo[*kmsg.ShareFetchResponse](req), places: map[shares.Key]*sharePart{}}
	named, step := shareFetchTargets(req)
	acknowledges := slices.ContainsFunc(named, func(t ackTarget) bool { return len(*t.Ask) > 0 })
	var err error
	step.id, err = shareSessionOf(r.Permit, req.GroupID, req.MemberID)
	err = cmp.Or(err, checkShareFetch(req, acknowledges))
	f := shareFetch{h: h, r: r, req: req, resp: resp, arrived: time.Now()}
	var partitions []shares.Key
	if err == nil {
		f.session, partitions, err = h.stepSession(r, step)
	}
	if err != nil {
		resp.ErrorCode, resp.ErrorMessage = api.ReadCodes.Explain(err)
		return resp.ShareFetchResponse
	}

	if closes := req.ShareSessionEpoch == closingEpoch; acknowledges || closes {
		h.acknowledge(ctx, r, f.session, named, ackOptions{renews: req.IsRenewAck, closes: closes})
	}
	for _, t := range named {
		resp.part(shareKey(t)).ackErr = t.Err
	}
	if req.ShareSessionEpoch != closingEpoch && !req.IsRenewAck {
		f.run(ctx, partitions)
	}
	h.noteShareFetch(r, resp)
	bytes := resp.bytes()
	h.Metrics.FetchedBytes.Add(float64(bytes))
	resp.AcquisitionLockTimeoutMillis = f.session.lockMillis()
	resp.ThrottleMillis = api.ThrottleMillis(h.Quotas.Throttle(r, access.Fetched, bytes))
	return resp
}

func shareFetchTargets(req *kmsg.ShareFetchRequest) (named []ackTarget, step sessionStep) {
	for _, t := range req.Topics {
		for _, p := range t.Partitions {
			named = append(named, newAckTarget(t.TopicID, p.Partition, p.AcknowledgementBatches))
		}
	}
	named, _ = api.Distinct(named, ackTarget.Key)
	step.epoch = req.ShareSessionEpoch
	for _, t := range named {
		step.added = append(step.added, shareKey(t))
	}
	for _, t := range req.ForgottenTopicsData {
		for _, p := range t.Partitions {
			step.forgotten = append(step.forgotten, shares.Key{Topic: t.TopicID, Partition: p})
		}
	}
	return named, step
}

func checkShareFetch(req *kmsg.ShareFetchRequest, acknowledges bool) error {
	switch {
	case req.IsRenewAck && (req.MaxBytes != 0 || req.MinBytes != 0 || req.MaxRecords != 0 || req.MaxWaitMillis != 0):
		return api.Refuse(kerr.InvalidRequest, "a fetch that renews locks must have 0 as its wait, and as its limits on bytes and records")
	case req.ShareAcquireMode < 0 || req.ShareAcquireMode > recordLimitMode:
		return api.Refuse(kerr.InvalidRequest, "there is no acquire mode %d", req.ShareAcquireMode)
	case req.ShareSessionEpoch == openingEpoch && acknowledges:
		return api.Refuse(kerr.InvalidRequest, "a fetch that opens a session cannot acknowledge records")
	}
	return nil
}

// A shareFetch gets the records of one request. In each round it asks the group's owner where available records are, reads them,
// and then has the owner lock those that it has read.
type shareFetch struct {
	h       *Handlers
	r       *api.Request
	req     *kmsg.ShareFetchRequest
	resp    *shareFetchResponse
	session *shareSession
	arrived time.Time

	targets map[shares.Key]api.Target[struct{}] // Those that have no error.
}

func (f *shareFetch) left() time.Duration {
	return min(maxFetchWait, time.Duration(f.req.MaxWaitMillis)*time.Millisecond) - time.Since(f.arrived)
}

func (f *shareFetch) run(ctx context.Context, partitions []shares.Key) {
	partitions = f.resolve(ctx, partitions)
	if len(partitions) == 0 || f.req.MaxRecords <= 0 || f.req.MaxBytes <= 0 {
		return
	}
	waiting, cancel := f.h.Drain.UntilSentAway(ctx)
	defer cancel()
	var err error
	for again := true; again && err == nil && waiting.Err() == nil; {
		again, err = f.round(waiting, partitions)
	}
	switch {
	case f.resp.bytes() > 0:
		return
	case !f.h.Drain.TurnsAway():
		f.fail(partitions, ownersError(err))
	case f.session.unanswered.Load() == 0: // A member that holds records is not sent away yet, so that it can acknowledge them here.
		f.fail(partitions, kerr.NotLeaderForPartition)
		return
	}
	if f.req.MinBytes > 0 {
		pause.For(ctx, min(f.left(), fruitlessPause))
	}
}

// resolve returns the partitions that exist and that the client may read. The others get their errors.
func (f *shareFetch) resolve(ctx context.Context, partitions []shares.Key) (readable []shares.Key) {
	targets := make([]api.Target[struct{}], len(partitions))
	for i, key := range partitions {
		targets[i] = shareTarget[struct{}](key, nil)
	}
	api.Resolve(ctx, f.h.Topics, f.r, targets)
	f.targets = make(map[shares.Key]api.Target[struct{}], len(targets))
	for i, t := range targets {
		if t.Err != nil {
			f.resp.part(partitions[i]).err = t.Err
		} else {
			f.targets[partitions[i]], readable = t, append(readable, partitions[i])
		}
	}
	return readable
}

func (f *shareFetch) fail(partitions []shares.Key, err error) {
	for i := 0; i < len(partitions) && err != nil; i++ {
		f.resp.part(partitions[i]).err = err
	}
}

// round reports whether another round is due, because this one has found no records and there is time left.
func (f *shareFetch) round(ctx context.Context, partitions []shares.Key) (again bool, _ error) {
	s := f.session
	offers, err := f.h.Owners.Offer(ctx, coordinator.OfferAsk{
		Group: s.group, Holder: s.holder, Partitions: partitions,
		MaxRecords: int64(f.req.MaxRecords), MinBytes: int64(f.req.MinBytes), MaxWait: min(f.left(), owners.MaxWait),
	})
	if err != nil {
		return false, err
	}
	s.noteLockDuration(offers.LockDuration)
	for key, code := range offers.Refused {
		f.resp.part(key).err = kerr.ErrorForCode(code)
	}
	if len(offers.Offered) == 0 {
		return len(offers.Refused) == 0 && f.req.MinBytes > 0 && f.left() > 0, nil
	}

	results, release := f.read(ctx, offers)
	reads, progressed := make([]coordinator.Read, len(results)), false
	for i, result := range results {
		reads[i].Key = offers.Offered[i].Key
		if result.Err == nil && ctx.Err() == nil {
			reads[i].Reading = readingOf(offers.Offered[i].From, result)
		}
		progressed = progressed || reads[i].Reading.Len() > 0
	}
	acquired, err := f.acquire(ctx, reads)
	for i, deliveries := range acquired.Deliveries {
		if len(deliveries) > 0 {
			f.resp.part(reads[i].Key).deliver(deliveries, results[i].Batches)
		}
	}
	if err != nil || f.resp.bytes() == 0 {
		release()
		// What was read may all have been aborted. A fetch that does not wait still gets a moment to pass over that.
		return progressed && len(offers.Refused) == 0 && (f.left() > 0 || time.Since(f.arrived) < fruitlessPause), err
	}
	f.resp.release = release
	return false, nil
}

var errSessionEnded = errors.New("the session has ended")

func (f *shareFetch) acquire(ctx context.Context, reads []coordinator.Read) (coordinator.Acquired, error) {
	s := f.session
	s.acquiring.Lock()
	defer s.acquiring.Unlock()
	if s.ended {
		return coordinator.Acquired{}, errSessionEnded
	}
	s.acquired = true
	// If the call were cancelled, the owner could still lock the records after it has heard that the session has ended.
	acquired, err := f.h.Owners.Acquire(context.WithoutCancel(ctx), coordinator.AcquireAsk{
		Group: s.group, Holder: s.holder, Reads: reads,
		Appetite: queue.Appetite{
			MaxRecords: int64(f.req.MaxRecords), Exact: f.req.ShareAcquireMode == recordLimitMode, BatchSize: int64(f.req.BatchSize),
		},
	})
	for _, d := range slices.Concat(acquired.Deliveries...) {
		s.unanswered.Add(d.Len())
	}
	return acquired, err
}
