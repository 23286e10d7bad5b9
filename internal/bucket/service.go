package bucket

import (
	"cmp"
	"os"
)

// A Service is what another program needs, besides keys, to reach a bucket through S3's API.
type Service struct {
	Endpoint string // A URL, under which the bucket's name is the first part of the path. It is empty for AWS.
	Region   string // It is empty if only AWS's own files name it.
}

// Service says where the bucket is served. It reports false for a folder.
func (l Location) Service() (Service, bool) {
	s := Service{Endpoint: l.endpoint, Region: cmp.Or(l.region, os.Getenv("AWS_REGION"))}
	switch {
	case l.scheme == schemeMinIO && l.tls:
		s.Endpoint = "https://" + l.endpoint
	case l.scheme == schemeMinIO:
		s.Endpoint = "http://" + l.endpoint
	}
	if s.Endpoint != "" {
		s.Region = cmp.Or(s.Region, "us-east-1")
	}
	return s, !l.IsFolder()
}
