// Command archiver runs Silt's archiver and nothing else, so that a benchmark can tell its CPU time from that of a gateway. Its
// arguments are the URLs of the database and of the bucket.
package main

import (
	"context"
	"log"
	"log/slog"
	"os"

	"github.com/silt/silt/cluster"
)

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: archiver POSTGRES BUCKET")
	}
	ctx := context.Background()
	conn, err := cluster.Connect(ctx, cluster.Endpoints{Postgres: os.Args[1], Bucket: os.Args[2], Logger: slog.Default()})
	if err != nil {
		log.Fatal(err)
	}
	go func() { log.Fatal(conn.NewArchiver().Run(ctx)) }()
	if err := conn.Store.Snapshots.Await(ctx); err != nil {
		log.Fatal(err)
	}
	log.Print("archiving")
	select {} // The benchmark kills it.
}
