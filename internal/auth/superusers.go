package auth

import (
	"errors"
	"slices"
	"strings"

	"github.com/silt/silt/internal/access"
)

// IsSuperuser reports whether a principal is exempt from ACLs.
func IsSuperuser(principal string, superusers []string) bool {
	return principal == access.Principal(access.Admin) || slices.Contains(superusers, principal)
}

// ParseSuperusers turns the values of --superusers into principals. The prefix "User:" is optional.
func ParseSuperusers(given []string) (principals []string, _ error) {
	for _, text := range given {
		text = strings.TrimSpace(text)
		if kind, name, typed := strings.Cut(text, ":"); typed && strings.EqualFold(kind, "user") {
			text = strings.TrimSpace(name)
		}
		if text == "*" {
			return nil, errors.New("--superusers takes no wildcard")
		}
		// A comma is probably meant as a separator, unless the text looks like one certificate's subject.
		if strings.Contains(text, ",") && (!strings.Contains(text, "=") || strings.Contains(strings.ToLower(text), "user:")) {
			return nil, errors.New("--superusers takes semicolons between its names, not commas")
		}
		if text != "" {
			principals = append(principals, access.Principal(text))
		}
	}
	return principals, nil
}
