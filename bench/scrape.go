package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"

	"github.com/silt/silt/internal/testkit/silttest"
)

func get(ctx context.Context, url string) ([]byte, error) {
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

// scrape adds up the series of a process that begin with each prefix. A prefix that matches none is an error.
func scrape(ctx context.Context, p *silttest.Process, sums map[string]*float64) error {
	page, err := get(ctx, "http://"+p.HTTP()+"/metrics")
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
