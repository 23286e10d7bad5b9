package core

// Kind says which protocol a group follows. It is stored, so its values must not change.
type Kind int8

// The kinds of group. A group that does not exist is Absent.
const (
	Absent Kind = iota
	Classic
	Consumer
	Share
	Streams
)

// String returns the name that ListGroups gives the kind.
func (k Kind) String() string {
	return [...]string{Absent: "", Classic: "classic", Consumer: "consumer", Share: "share", Streams: "streams"}[k]
}
