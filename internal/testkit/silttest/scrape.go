package silttest

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
)

// Get returns a page from the process's HTTP listener.
func (p *Process) Get(ctx context.Context, path string) ([]byte, error) {
	url := "http://" + p.HTTP() + path
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("get %s: %s", url, response.Status)
	}
	return io.ReadAll(response.Body)
}

// Scrape reads the process's metrics. Each key of sums is a prefix, and its value is set to the total of
// the series that begin with it. A prefix that matches no series is an error.
func (p *Process) Scrape(ctx context.Context, sums map[string]*float64) error {
	page, err := p.Get(ctx, "/metrics")
	if err != nil {
		return err
	}
	for prefix, sum := range sums {
		found := false
		*sum = 0
		for line := range strings.SplitSeq(string(page), "\n") {
			if !strings.HasPrefix(line, prefix) {
				continue
			}
			value, err := strconv.ParseFloat(line[strings.LastIndexByte(line, ' ')+1:], 64)
			if err != nil {
				return fmt.Errorf("metric %s: %w", prefix, err)
			}
			*sum, found = *sum+value, true
		}
		if !found {
			return fmt.Errorf("no metric begins with %s", prefix)
		}
	}
	return nil
}
