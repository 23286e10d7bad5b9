package console

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/silt/silt/gateway/internal/console/records"
	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/pause"
	"github.com/silt/silt/internal/show"
)

const (
	followPace = 500 * time.Millisecond
	// maxFollow frees the turn of a tab that was forgotten, and ends the stream of a visitor whose login has been taken away.
	maxFollow = 30 * time.Minute
)

// A dispatch is one line of a follower's stream. The script in static/records.js reads it.
type dispatch struct {
	Rows    string        `json:"rows"` // The new rows of the table, as HTML, with the newest first.
	Skipped ledger.Offset `json:"skipped"`
	Behind  ledger.Offset `json:"behind"`
	Trouble string        `json:"trouble"`
}

// follow streams the records that the form's filter chooses, from the topic's present end on.
func (c *console) follow(w *streamWriter, r request) error {
	ctx, cancel := context.WithTimeout(r.Context(), maxFollow)
	defer cancel()
	topic, q, err := c.askedOf(ctx, r)
	if err != nil {
		return err
	}
	q.View = q.View.Decoding(c.newDecoding())
	follower := c.browser.Follow(topic.partitions, q)
	w.Header().Set("Content-Type", "application/x-ndjson")
	w.Header().Set("X-Accel-Buffering", "no") // Otherwise nginx would hold the lines back.
	var news dispatch
	for show.JSON(w, news) == nil && pause.For(ctx, followPace) {
		r.arrived = time.Now()
		news, err = c.look(ctx, r, topic.ID(), follower)
		if err != nil {
			news.Trouble = c.mistakeOf(r, err).text
		}
		if _, final := errors.AsType[mistake](err); final {
			return show.JSON(w, news)
		}
	}
	return nil
}

func (c *console) look(ctx context.Context, r request, topicID string, follower *records.Follower) (dispatch, error) {
	ctx, cancel := context.WithTimeout(ctx, pageTimeout)
	defer cancel()
	topic, err := c.openTopic(ctx, r)
	if err != nil {
		return dispatch{}, err
	}
	if topic.ID() != topicID {
		return dispatch{}, notFound("The topic was deleted.")
	}
	news, err := follower.Look(ctx, topic.partitions)
	slices.Reverse(news.Records)
	var rows strings.Builder
	err = errors.Join(err, c.templates.ExecuteTemplate(&rows, "record rows", recordTable{topic, news.Records}))
	return dispatch{Rows: rows.String(), Skipped: news.Skipped, Behind: news.Behind}, err
}
