package console

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"fmt"
	"io/fs"
	"net/http"
	"time"
)

//go:embed templates static
var files embed.FS

// routeStatic serves each script, style sheet and picture. A browser asks each time whether its copy is current, so an upgrade
// needs no forced reload.
func routeStatic(mux *http.ServeMux) {
	paths, _ := fs.Glob(files, "static/*") // It fails only for a malformed pattern.
	for _, path := range paths {
		content, err := files.ReadFile(path)
		if err != nil {
			panic(err) // The folder has a folder in it.
		}
		tag := fmt.Sprintf(`"%x"`, sha256.Sum256(content))
		mux.HandleFunc("/"+path, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Cache-Control", "private, no-cache")
			w.Header().Set("ETag", tag)
			http.ServeContent(w, r, path, time.Time{}, bytes.NewReader(content))
		})
	}
}
