package web

import (
	"net/http"
	"sync/atomic"
)

// An api is a part of the paths whose handler checks logins by itself, and takes other methods than GET.
type api struct{ handler atomic.Pointer[http.Handler] }

// Serve gives the API under one of Config.APIs its handler. Until then it answers that the process is starting.
func (s *Server) Serve(prefix string, handler http.Handler) { s.apis[prefix].handler.Store(&handler) }

func (s *Server) routeAPIs(on port, mux *http.ServeMux) {
	for prefix, a := range s.apis {
		serve := s.reachable(on, func(w http.ResponseWriter, r *http.Request) {
			if handler := a.handler.Load(); handler != nil {
				(*handler).ServeHTTP(w, r)
				return
			}
			http.Error(w, "starting", http.StatusServiceUnavailable)
		})
		for _, method := range []string{http.MethodGet, http.MethodPost, http.MethodPut, http.MethodDelete} {
			mux.Handle(method+" "+prefix, serve)
			mux.Handle(method+" "+prefix+"/", serve)
		}
	}
}
