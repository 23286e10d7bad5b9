package adminapi

import "github.com/silt/silt/internal/access"

const (
	userEntity   = "user"
	clientEntity = "client-id"
	ipEntity     = "ip"
)

// partOf returns the user's or the client id's part of an entity, or nil for any other type.
func partOf(e *access.Entity, entityType string) *access.Part {
	return map[string]*access.Part{userEntity: &e.User, clientEntity: &e.Client}[entityType]
}
