package bucket_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"

	"github.com/silt/silt/internal/bucket"
	"github.com/silt/silt/internal/testkit/disktest"
)

// onCreate has handler answer the first n conditional PUTs.
func (p *proxy) onCreate(t *testing.T, n int64, handler http.HandlerFunc) {
	var seen atomic.Int64
	t.Cleanup(func() {
		if seen.Load() == 0 {
			t.Error("no PUT had the condition")
		}
	})
	p.inject(always, func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPut && r.Header.Get("If-None-Match") == "*" && seen.Add(1) <= n {
			handler(w, r)
			return
		}
		p.forward.ServeHTTP(w, r)
	})
}

func wantFirstCreateKept(t *testing.T, b bucket.Bucket) {
	t.Helper()
	wantError(t, b.Create(t.Context(), key, []byte("first")), nil)
	wantError(t, b.Create(t.Context(), key, []byte("second")), bucket.ErrExists)
	wantObject(t, b, key, []byte("first"))
}

var remoteCreateContract = map[string]func(*testing.T, *proxy){
	"a create whose answer was lost knows its own object": func(t *testing.T, p *proxy) {
		p.onCreate(t, 1, func(w http.ResponseWriter, r *http.Request) {
			p.forward.ServeHTTP(httptest.NewRecorder(), r)
			answer(http.StatusServiceUnavailable, "SlowDown")(w, r)
		})
		wantFirstCreateKept(t, open(t, p.url))
	},
	"a create loses to an object that appears just before it": func(t *testing.T, p *proxy) {
		b := open(t, p.url)
		p.onCreate(t, 1, func(w http.ResponseWriter, r *http.Request) {
			wantError(t, b.Put(t.Context(), key, []byte("theirs")), nil)
			p.forward.ServeHTTP(w, r)
		})
		wantError(t, b.Create(t.Context(), key, []byte("ours")), bucket.ErrExists)
		wantObject(t, b, key, []byte("theirs"))
	},
	"a create that meets a concurrent one is retried": func(t *testing.T, p *proxy) {
		p.onCreate(t, 1, answer(http.StatusConflict, "ConditionalRequestConflict"))
		wantFirstCreateKept(t, open(t, p.url))
	},
	"a store that does not implement the condition keeps the first object": func(t *testing.T, p *proxy) {
		p.onCreate(t, always, answer(http.StatusNotImplemented, "NotImplemented"))
		wantFirstCreateKept(t, open(t, p.url))
	},
	"a store that says so with a 400 keeps the first object": func(t *testing.T, p *proxy) {
		p.onCreate(t, always, answer(http.StatusBadRequest, "NotImplemented"))
		wantFirstCreateKept(t, open(t, p.url))
	},
	"a store that ignores the condition is not asked to replace an object": func(t *testing.T, p *proxy) {
		b := open(t, p.url)
		p.onCreate(t, always, func(_ http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			wantError(t, b.Put(t.Context(), key, body), nil)
		})
		wantFirstCreateKept(t, b)
	},
}

func TestCreateWorksOnADiskWithoutHardLinks(t *testing.T) {
	for _, refusal := range []error{syscall.EPERM, syscall.ENOTSUP} {
		wantFirstCreateKept(t, openOn(t, &faultyDisk{FS: disktest.New(), linkErr: refusal}))
	}
}

func TestCreateLosesToAFileThatAppearsJustBeforeIt(t *testing.T) {
	fsys := disktest.New()
	other := openOn(t, fsys)
	b := openOn(t, &faultyDisk{FS: fsys, beforeCreate: func() { wantError(t, other.Put(t.Context(), key, []byte("theirs")), nil) }})

	wantError(t, b.Create(t.Context(), key, []byte("ours")), bucket.ErrExists)
	wantObject(t, b, key, []byte("theirs"))
}

func TestACreatedObjectSurvivesPowerLossAndLeavesNoTemporaryFile(t *testing.T) {
	for operation := range 30 {
		synctest.Test(t, func(t *testing.T) {
			fsys := disktest.New()
			b := openOn(t, fsys)
			fsys.PowerLossAt(operation)
			wantError(t, b.Create(t.Context(), key, []byte("x")), nil)
			fsys.PowerLossAt(0)
			if left, _ := fsys.List("/bucket/.tmp"); operation == 0 && len(left) > 0 {
				t.Errorf("left behind: %v", left)
			}
			fsys.PowerLoss()
			wantObject(t, openOn(t, fsys), key, []byte("x"))
		})
	}
}

func TestCreateMakesAnEarlierAttemptsLinkDurable(t *testing.T) {
	fsys := disktest.New()
	b := openOn(t, fsys)
	put(t, b, "archive/source", []byte("x"))
	wantError(t, fsys.Link("/bucket/archive/source", "/bucket/archive/1"), nil)

	wantError(t, b.Create(t.Context(), "archive/1", []byte("x")), nil)
	fsys.PowerLoss()
	wantObject(t, openOn(t, fsys), "archive/1", []byte("x"))
}
