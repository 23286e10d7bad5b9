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

// A reply is the server's answer to one call. It keeps the timeouts of both sides from ending the call while bytes move.
type reply struct {
	w http.ResponseWriter

	mu       sync.Mutex
	reported time.Time
	begun    bool // The final answer has begun. Abandoned work may still report progress, and must not write to the connection.
}

// reportProgress tells the caller about progress that it cannot see: its request's bytes are arriving, or this gateway is
// fetching bytes for it.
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

// extendDeadlines gives the connection another silenceTimeout. It ignores errors: they occur only on a closed connection,
// where the next read or write fails too.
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
