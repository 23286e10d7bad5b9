//go:build compat

package compat

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/twmb/avro"
	"github.com/twmb/franz-go/pkg/sr"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/dynamicpb"
)

// A franzSerde is franz-go's client and framing. It leaves encoding to other libraries, none of which is Silt's own code.
type franzSerde struct {
	*cluster
	client *sr.Client
	header sr.ConfluentHeader
}

func (c *cluster) registryClient(address registryAddress) *sr.Client {
	c.t.Helper()
	options := []sr.ClientOpt{sr.URLs(address.URL)}
	if address.User != "" {
		options = append(options, sr.BasicAuth(address.User, address.Password))
	}
	if address.CA != "" {
		pem, err := os.ReadFile(address.CA)
		must(c.t, err)
		config := &tls.Config{RootCAs: x509.NewCertPool()}
		config.RootCAs.AppendCertsFromPEM(pem)
		options = append(options, sr.DialTLSConfig(config))
	}
	client, err := sr.NewClient(options...)
	must(c.t, err)
	return client
}

func (c *cluster) franzSerializer(address registryAddress) serializer {
	f := &franzSerde{cluster: c, client: c.registryClient(address)}
	return serializer{"franz-go", func(request serdeRequest) (answer serdeAnswer) {
		var err error
		if request.Record != nil {
			answer.Value, err = f.readValue(request)
		} else {
			answer.Record, err = f.writeRecord(request)
		}
		if refusal, ok := errors.AsType[*sr.ResponseError](err); ok {
			return serdeAnswer{Status: refusal.StatusCode, Refusal: refusal.Message}
		}
		must(c.t, err)
		return answer
	}}
}

func (f *franzSerde) register(request serdeRequest) (sr.SubjectSchema, error) {
	schema := sr.Schema{Schema: request.Text}
	must(f.t, schema.Type.UnmarshalText([]byte(request.Type)))
	for _, imported := range request.Imports {
		created, err := f.client.CreateSchema(f.ctx, imported.Subject, sr.Schema{Schema: imported.Text, Type: schema.Type})
		if err != nil {
			return created, err
		}
		schema.References = append(schema.References, sr.SchemaReference{Name: imported.Name, Subject: created.Subject, Version: created.Version})
	}
	return f.client.CreateSchema(f.ctx, request.Topic+"-value", schema)
}

func (f *franzSerde) writeRecord(request serdeRequest) ([]byte, error) {
	created, err := f.register(request)
	if err != nil {
		return nil, err
	}
	var index []int
	encode := func(any) ([]byte, error) { return request.Value, nil }
	switch created.Type {
	case sr.TypeAvro:
		encode = func(any) ([]byte, error) {
			var value any
			must(f.t, json.Unmarshal(request.Value, &value))
			return f.avroSchema(created.Schema).Encode(value)
		}
	case sr.TypeProtobuf:
		message, path := f.generated(request.serdeSchema)
		must(f.t, protojson.Unmarshal(request.Value, message))
		index, encode = path, func(any) ([]byte, error) { return proto.Marshal(message) }
	}
	return sr.Encode(nil, &f.header, created.ID, index, encode)
}

func (f *franzSerde) readValue(request serdeRequest) ([]byte, error) {
	id, payload, err := f.header.DecodeID(request.Record)
	must(f.t, err)
	schema, err := f.client.SchemaByID(f.ctx, id)
	if err != nil {
		return nil, err
	}
	switch schema.Type {
	case sr.TypeAvro:
		var value any
		_, err := f.avroSchema(schema).Decode(payload, &value)
		must(f.t, err)
		return json.Marshal(value)
	case sr.TypeProtobuf:
		message, want := f.generated(request.serdeSchema)
		path, data, err := f.header.DecodeIndex(payload, len(want))
		must(f.t, err)
		if !slices.Equal(path, want) {
			return nil, fmt.Errorf("the index path is %v, want %v", path, want)
		}
		must(f.t, proto.Unmarshal(data, message))
		return protojson.Marshal(message)
	}
	return payload, nil
}

func (f *franzSerde) avroSchema(schema sr.Schema) *avro.Schema {
	var cache avro.SchemaCache
	for _, reference := range schema.References {
		text, err := f.client.SchemaTextByVersion(f.ctx, reference.Subject, reference.Version)
		must(f.t, err)
		_, err = cache.Parse(text)
		must(f.t, err)
	}
	parsed, err := cache.Parse(schema.Schema)
	must(f.t, err)
	return parsed
}

// generated returns an empty message and its index path.
func (f *franzSerde) generated(schema serdeSchema) (message proto.Message, path []int) {
	var set descriptorpb.FileDescriptorSet
	must(f.t, proto.Unmarshal(schema.Descriptors, &set))
	files, err := protodesc.NewFiles(&set)
	must(f.t, err)
	found, err := files.FindDescriptorByName(protoreflect.FullName(schema.Message))
	must(f.t, err)
	for d := found; d.Parent() != nil; d = d.Parent() {
		path = slices.Insert(path, 0, d.Index())
	}
	return dynamicpb.NewMessage(found.(protoreflect.MessageDescriptor)), path
}
