package peer

import (
	"net"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"
)

const (
	// silenceTimeout ends a call in which no bytes move.
	silenceTimeout = 30 * time.Second
	// progressInterval is the least time between two reports to the caller. It is well below any caller's timeout.
	progressInterval = 100 * time.Millisecond
	pieceBytes       = 64 << 10
)

// A reply keeps a call alive, on both sides, for as long as its bytes move.
type reply struct {
	w http.ResponseWriter

	mu       sync.Mutex
	reported time.Time
	begun    bool // Work that was given up may still report, and must leave the connection alone.
}

// reportProgress tells the caller of bytes that it cannot see move: its own as they arrive, or those fetched for it.
func (r *reply) reportProgress() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.begun || time.Since(r.reported) < progressInterval {
		return
	}
	r.reported = time.Now()
	r.extendDeadlines()
	r.w.WriteHeader(http.StatusProcessing)
}

// extendDeadlines can only fail on a connection that is closed, which the next read or write finds out.
func (r *reply) extendDeadlines() {
	conn, deadline := http.NewResponseController(r.w), time.Now().Add(silenceTimeout)
	_ = conn.SetReadDeadline(deadline)
	_ = conn.SetWriteDeadline(deadline)
}

// send answers with the body, or with a refusal if err is set.
func (r *reply) send(body net.Buffers, err error) {
	r.mu.Lock()
	r.begun = true
	r.mu.Unlock()
	if err != nil {
		http.Error(r.w, err.Error(), http.StatusConflict)
		return
	}
	length := 0
	for _, part := range body {
		length += len(part)
	}
	r.w.Header().Set("Content-Length", strconv.Itoa(length))
	r.w.Header().Set("Content-Type", "application/octet-stream")
	for _, part := range body {
		for piece := range slices.Chunk(part, pieceBytes) {
			r.extendDeadlines()
			if _, err := r.w.Write(piece); err != nil {
				return // The caller notices a short answer.
			}
		}
	}
}
