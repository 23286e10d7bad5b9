// Package server holds the commands that run Silt: silt gateway, silt compactor and silt dev. It also has silt node-zone, which
// finds the zone for a gateway on Kubernetes.
package server

type migrateFlag struct {
	NoMigrate bool `help:"Leave the Postgres schema to silt migrate."`
}

// webFlags are the flags for the web pages, which both gateways and compactors serve.
type webFlags struct {
	Web     string   `placeholder:"HOST:PORT" help:"Serve all that --http does at this address too, to callers anywhere, and with TLS if there is a --tls-cert."`
	WebHost []string `placeholder:"NAME" help:"Names that pages and profiles answer to, besides localhost and IP addresses."`
}
