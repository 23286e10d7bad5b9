package auth

import (
	"net/http"

	"github.com/silt/silt/internal/access"
	"github.com/silt/silt/internal/pause"
)

// PageGuard returns a function that reports whether an HTTP request may see the console and the profiles.
// The request needs a superuser's password, unless the cluster has neither logins nor ACLs.
func (l *Logins) PageGuard(superusers []string) func(*http.Request) bool {
	return func(r *http.Request) bool {
		if !l.policy(r.Context()).Secured() {
			return true
		}
		user, password, given := r.BasicAuth()
		if !given {
			return false // A browser always asks once without a password, so this does not count as a failed login.
		}
		_, err := l.checkPassword(r.Context(), user, password)
		if err == nil && !IsSuperuser(access.Principal(user), superusers) {
			err = refusal("%q is no superuser, and so may not see the console", user)
		}
		if err != nil {
			l.Failed(r.RemoteAddr, err)
			pause.For(r.Context(), FailureDelay)
		}
		return err == nil
	}
}
