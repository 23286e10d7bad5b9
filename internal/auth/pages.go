package auth

import (
	"net/http"

	"github.com/silt/silt/internal/access"
	"github.com/silt/silt/internal/pause"
)

// PageGuard returns the test of whether a request may see a page that shows data. That takes a superuser's password,
// unless the cluster asks nothing of its Kafka clients either.
func (l *Logins) PageGuard(superusers []string) func(*http.Request) bool {
	return func(r *http.Request) bool {
		if !l.policy(r.Context()).Secured() {
			return true
		}
		user, password, given := r.BasicAuth()
		if !given {
			return false // A browser always asks once without a password, so this is no failed login.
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
