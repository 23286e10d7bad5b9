package protobuf

import (
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/bufbuild/protocompile"
	"github.com/bufbuild/protocompile/parser"
	"github.com/bufbuild/protocompile/reporter"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/descriptorpb"
)

// read parses one file, without its imports. The result is a ParseResult for ordinary text, and otherwise a Proto.
func read(path, text string) (found protocompile.SearchResult, err error) {
	text = strings.TrimPrefix(text, "\uFEFF")
	trimmed := strings.TrimSpace(text)
	if trimmed == "" {
		return found, errors.New("the schema is empty")
	}
	// Text that declares anything has a semicolon or a brace, so it is never base64.
	if serialized, err := base64.StdEncoding.DecodeString(trimmed); err == nil {
		return readDescriptor(path, serialized)
	}
	return readText(path, text)
}

func readDescriptor(path string, serialized []byte) (found protocompile.SearchResult, err error) {
	file := &descriptorpb.FileDescriptorProto{}
	if err := (proto.UnmarshalOptions{RecursionLimit: maxDepth}).Unmarshal(serialized, file); err != nil {
		return found, fmt.Errorf("the schema is neither the text of a .proto file nor a FileDescriptorProto in base64: %w", err)
	}
	file.Name, file.SourceCodeInfo = &path, nil
	return protocompile.SearchResult{Proto: file}, checkFieldCounts(file)
}

func readText(path, text string) (found protocompile.SearchResult, err error) {
	if err := checkTextDepth(text); err != nil {
		return found, err
	}
	tree, err := parser.Parse(path, strings.NewReader(text), reporter.NewHandler(nil))
	if err != nil {
		return found, err
	}
	unchecked, err := parser.ResultFromAST(tree, false, reporter.NewHandler(nil))
	if err != nil {
		return found, err
	}
	file := unchecked.FileDescriptorProto()
	if err := checkFieldCounts(file); err != nil {
		return found, err
	}
	if markMapEntries(file) {
		return protocompile.SearchResult{Proto: file}, nil
	}
	found.ParseResult, err = parser.ResultFromAST(tree, true, reporter.NewHandler(nil))
	return found, err
}

// markMapEntries interprets "option map_entry = true", and reports whether the file has any.
// Compilers refuse that option in text, but it is how Confluent's Java serializer and registry write a map.
func markMapEntries(file *descriptorpb.FileDescriptorProto) (found bool) {
	eachMessage(file.GetMessageType(), nil, func(message *descriptorpb.DescriptorProto, _ []int32) {
		options := message.GetOptions().GetUninterpretedOption()
		at := slices.IndexFunc(options, func(option *descriptorpb.UninterpretedOption) bool {
			name := option.GetName()
			return len(name) == 1 && !name[0].GetIsExtension() && name[0].GetNamePart() == "map_entry" && option.GetIdentifierValue() == "true"
		})
		if at >= 0 {
			message.Options.MapEntry, message.Options.UninterpretedOption = new(true), slices.Delete(options, at, at+1)
			found = true
		}
	})
	return found
}

// eachMessage visits messages and all that are declared in them, each with its index path.
func eachMessage(messages []*descriptorpb.DescriptorProto, parent []int32, visit func(*descriptorpb.DescriptorProto, []int32)) {
	for i, message := range messages {
		path := append(slices.Clip(parent), int32(i))
		visit(message, path)
		eachMessage(message.GetNestedType(), path, visit)
	}
}
