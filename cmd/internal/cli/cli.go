// Package cli holds what silt's commands share: flags, flag types, output and the wording of usage errors. It also has the
// commands that are about the program itself: silt help, silt version and silt completion.
package cli

// DefaultBroker is where the client commands connect without --brokers. A gateway listens there by default.
const DefaultBroker = "127.0.0.1:9092"
