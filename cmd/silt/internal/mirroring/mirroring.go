// Package mirroring holds silt mirror and the commands under it.
package mirroring

// Command is silt mirror.
type Command struct {
	Follow  followCommand  `cmd:"" name:"run" default:"withargs" help:"Copy topics from the source at the same offsets, and follow them until they are promoted."`
	Status  statusCommand  `cmd:"" help:"List the mirrored topics, with their state, lag and time left."`
	Promote promoteCommand `cmd:"" help:"Make mirrored topics ordinary ones, once the source has stopped growing and all of it is copied."`
	Verify  verifyCommand  `cmd:"" help:"Compare the source's records with Silt's, one by one. Exits 1 on a difference."`
}

// topicFlags choose among the source's topics.
type topicFlags struct {
	Topics        string `required:"" placeholder:"REGEX" help:"The topics whose whole name matches, such as 'orders|billing\\..*'. A comma is the same as |. Names that begin with __ are left out."`
	ExcludeTopics string `placeholder:"REGEX" help:"Leave out these topics."`
}
