package tables

import (
	"encoding/json"
	"fmt"

	"github.com/silt/silt/internal/ledger"
)

// progressKey is the entry of a snapshot's summary that holds its progress, as JSON.
const progressKey, progressVersion = "silt.progress", 1

// progress says which of a topic's records a snapshot holds.
type progress struct {
	Version     int             `json:"version"`
	Next        []ledger.Offset `json:"next"` // For each partition, the first offset that the snapshot lacks.
	Undecodable int64           `json:"undecodable"`
	Expired     int64           `json:"expired"`
}

// over returns a copy that has at least so many partitions. One that the topic has gained begins at offset 0.
func (p progress) over(partitions int) progress {
	next := make([]ledger.Offset, max(partitions, len(p.Next)))
	copy(next, p.Next)
	p.Next = next
	return p
}

func (p progress) String() string {
	p.Version = progressVersion
	text, _ := json.Marshal(p) // It has only numbers.
	return string(text)
}

func parseProgress(text string) (p progress, _ error) {
	if err := json.Unmarshal([]byte(text), &p); err != nil {
		return p, fmt.Errorf("the snapshot's %s is missing or damaged: %w", progressKey, err)
	}
	if p.Version != progressVersion {
		return p, fmt.Errorf("the snapshot's %s has version %d, and this release reads %d", progressKey, p.Version, progressVersion)
	}
	return p, nil
}
