package console

import (
	"fmt"
	"net/http"
	"slices"
	"time"

	"golang.org/x/sync/semaphore"
)

// writeBytes is how much a visitor must take within pageTimeout.
const writeBytes = 64 << 10

// A streamWriter sends a response bit by bit. It gives up on a visitor who stops reading, and who would otherwise keep a turn.
type streamWriter struct {
	http.ResponseWriter
	began bool
}

func (w *streamWriter) Write(data []byte) (int, error) {
	w.began = true
	control := http.NewResponseController(w.ResponseWriter)
	for piece := range slices.Chunk(data, writeBytes) {
		_ = control.SetWriteDeadline(time.Now().Add(pageTimeout))
		if _, err := w.ResponseWriter.Write(piece); err != nil {
			return 0, err
		}
	}
	return len(data), control.Flush()
}

// stream serves a response that is not a page. It refuses a request at once if all the turns are taken, since they can be for long.
func (c *console) stream(turns *semaphore.Weighted, plural string, send func(*streamWriter, request) error) http.HandlerFunc {
	return func(plain http.ResponseWriter, httpRequest *http.Request) {
		if !turns.TryAcquire(1) {
			http.Error(plain, fmt.Sprintf("This gateway has as many %s as it allows. Try again later.", plural), http.StatusTooManyRequests)
			return
		}
		defer turns.Release(1)
		w, r := &streamWriter{ResponseWriter: plain}, request{httpRequest, httpRequest.URL.Query(), time.Now()}
		err := send(w, r)
		if err == nil {
			return
		}
		m := c.mistakeOf(r, err)
		if w.began {
			panic(http.ErrAbortHandler) // That breaks the connection, so that half a download does not pass for a whole one.
		}
		w.Header().Del("Content-Disposition")
		http.Error(w, m.text, m.status)
	}
}
