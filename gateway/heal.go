package gateway

import (
	"context"
	"crypto/tls"

	"github.com/silt/silt/cluster/heal"
	"github.com/silt/silt/cluster/recovery"
	"github.com/silt/silt/cluster/salvage"
	"github.com/silt/silt/internal/peer"
	"github.com/silt/silt/metadata"
	"github.com/silt/silt/metadata/incarnation"
)

// recoverDatabase rolls the database forward from the archive, from what the gateways have deposited, and from their spools.
func (s *server) recoverDatabase(ctx context.Context, store *metadata.Store, roll int64, gateways []incarnation.Attendee) error {
	cfg := recovery.Config{Store: store, Bucket: s.bucket, Logger: s.log}
	for _, g := range gateways {
		switch {
		case g.Spool == 0 || !g.Answered:
		case s.folder != nil && g.Spool == s.folder.ID():
			cfg.Spools = append(cfg.Spools, s.folder)
		default:
			cfg.Spools = append(cfg.Spools, s.peers.At(g.Peer, g.Zone, g.Spool))
		}
	}
	cfg.Replay = func(ctx context.Context) (salvage.Survivors, bool, error) {
		silent, err := store.Incarnation.Unaccounted(ctx)
		if err != nil {
			return salvage.Survivors{}, false, err
		}
		replayed, err := store.Memory.Replay(ctx, roll, silent)
		if err != nil {
			return salvage.Survivors{}, false, err
		}
		s.log.Info("replayed what the gateways remember", "commits", replayed.Replayed, "refused", replayed.Refused, "gateway_silent", silent)
		return salvage.Survivors{Writers: replayed.Writers, Acknowledged: replayed.Lost}, replayed.Complete, nil
	}
	cfg.Reported = func(r recovery.Report) error {
		s.logRecovery(r)
		return nil
	}
	report, err := recovery.Recover(ctx, cfg)
	if err == nil {
		s.log.Warn("healed the database",
			"exact", report.Exact, "loaded_archive", report.Loaded, "gaps", len(report.Salvage.Gaps), "aborted", len(report.Salvage.Aborted))
	}
	return err
}

// logRecovery tells the operator all that `silt restore` would.
func (s *server) logRecovery(r recovery.Report) {
	for _, d := range r.Damage {
		s.log.Error("an object of the archive is damaged", "err", d)
	}
	salvaged := r.Salvage
	for _, g := range salvaged.Gaps {
		s.log.Info("skipped offsets that may have been given out", "topic", g.Topic, "partition", g.Partition, "from", g.From, "to", g.To)
	}
	for _, p := range salvaged.Recovered {
		s.log.Info("recovered records behind the gap", "topic", p.Topic, "partition", p.Partition, "records", p.Records)
	}
	for _, a := range salvaged.Aborted {
		s.log.Warn("aborted a transaction whose end is unknown",
			"transactional_id", a.TransactionalID, "producer_id", a.Producer, "epoch", a.Epoch, "records_left_out", a.LeftOut)
	}
	for _, name := range salvaged.NewTopics {
		s.log.Warn("made a topic for the records of an unknown partition", "topic", name)
	}
	for _, l := range salvaged.Lost {
		s.log.Error("a segment is in no spool that can be reached; start a gateway on one of its holders", "segment", l.Segment, "holders", l.Holders)
	}
	for _, name := range salvaged.Damaged {
		s.log.Error("a damaged segment could be recovered only in part", "segment", name)
	}
}

// reset drops what the gateway's parts have read from a database that may have lost commits.
func (s *server) reset(ctx context.Context) error {
	s.groups.Reset()
	s.reader.Forget()
	return s.loadPeerSecret(ctx) // A database that was restored from the archive has a new one.
}

func (s *server) loadPeerSecret(ctx context.Context) error {
	secret, err := s.store.Binding.PeerSecret(ctx)
	if err != nil {
		return err
	}
	config, err := peer.NewTLS(secret)
	if err != nil {
		return err
	}
	s.peerTLS.Store(config)
	if s.peers == nil {
		s.peers = peer.NewClient(config, s.cfg.Zone, s.web.Metrics)
	} else {
		s.peers.SetTLS(config)
	}
	return nil
}

func (s *server) peerTLSFor(*tls.ClientHelloInfo) (*tls.Config, error) { return s.peerTLS.Load(), nil }

// serving reports whether the database takes this gateway's transactions now. It answers within the time that a peer waits,
// even if the database does not answer.
func (s *server) serving(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, heal.PeerTimeout*3/4)
	defer cancel()
	_, err := s.store.Now(ctx)
	return err == nil
}
