package protobuf

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/bufbuild/protocompile"
	"github.com/bufbuild/protocompile/reporter"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/silt/silt/internal/schema"
)

// ownPath is the name of every schema's own file. A client's name for the file is no part of the schema.
const ownPath = "default"

// A compiled is a file that is linked to its imports.
type compiled struct {
	source     *descriptorpb.FileDescriptorProto
	serialized []byte // The same, in binary.
	file       protoreflect.FileDescriptor
	imports    *protoregistry.Files // Direct or not.
	types      *dynamicpb.Types     // Of the file and its imports.
}

// compile returns the file and the text to store, which is printed from it. So text and descriptor have one identity.
func compile(source string, references map[string]string) (*compiled, string, error) {
	given, err := link(source, references)
	if err != nil {
		return nil, "", err
	}
	text, err := given.print(given.source)
	if err != nil || text == source {
		return given, text, err
	}

	// The stored text has to compile for ever after, and the compiler checks a descriptor less than it checks text.
	if len(text) > schema.MaxTextBytes {
		return nil, "", fmt.Errorf("the schema has %d bytes as it is stored, and the limit is %d", len(text), schema.MaxTextBytes)
	}
	printed, err := link(text, references)
	if err != nil {
		return nil, "", fmt.Errorf("in the schema as it would be stored: %w", err)
	}
	if !maps.EqualFunc(given.indexPaths(), printed.indexPaths(), slices.Equal) {
		return nil, "", errors.New("the stored text would declare the messages in another order, and records name their message by that order")
	}
	return printed, text, nil
}

func link(text string, references map[string]string) (*compiled, error) {
	own, err := read(ownPath, text)
	if err != nil {
		return nil, explain(err)
	}
	compiler := protocompile.Compiler{MaxParallelism: 1, Resolver: protocompile.ResolverFunc(func(path string) (protocompile.SearchResult, error) {
		if path == ownPath {
			return own, nil
		}
		return findImport(path, references)
	})}
	linked, err := compiler.Compile(context.Background(), ownPath)
	if err != nil {
		return nil, explain(err)
	}
	return rebuild(linked[0])
}

// rebuild makes descriptors that have indexes from those of the compiler, which search for a field one by one.
func rebuild(linked protoreflect.FileDescriptor) (*compiled, error) {
	c := &compiled{source: protodesc.ToFileDescriptorProto(linked), imports: &protoregistry.Files{}}
	err := c.addImports(linked)
	if err != nil {
		return nil, err
	}
	if c.file, err = protodesc.NewFile(c.source, c.imports); err != nil {
		return nil, err
	}
	files := &protoregistry.Files{}
	err = files.RegisterFile(c.file)
	c.imports.RangeFiles(func(file protoreflect.FileDescriptor) bool {
		err = errors.Join(err, files.RegisterFile(file))
		return true
	})
	if err != nil {
		return nil, err
	}
	c.types = dynamicpb.NewTypes(files)
	if c.serialized, err = (proto.MarshalOptions{Deterministic: true}).Marshal(c.source); err != nil {
		return nil, err
	}
	return c, unmarshal(c.serialized, &descriptorpb.FileDescriptorProto{}, c.types, ignore) // This checks the depth of options.
}

// addImports registers what a file imports, directly or not.
func (c *compiled) addImports(importer protoreflect.FileDescriptor) error {
	for imported := range all(importer.Imports()) {
		if _, err := c.imports.FindFileByPath(imported.Path()); err == nil {
			continue
		}
		if err := c.addImports(imported.FileDescriptor); err != nil {
			return err
		}
		file, err := protodesc.NewFile(protodesc.ToFileDescriptorProto(imported.FileDescriptor), c.imports)
		if err != nil {
			return fmt.Errorf("%s: %w", imported.Path(), err)
		}
		if err := c.imports.RegisterFile(file); err != nil {
			return err
		}
	}
	return nil
}

// indexPaths returns the index path of each message that a record can hold.
func (c *compiled) indexPaths() map[protoreflect.FullName][]int {
	paths := map[protoreflect.FullName][]int{}
	for message := range declared(c.file.Messages()) {
		paths[message.FullName()] = indexPath(message)
	}
	return paths
}

// explain rewords an error of the compiler, which names the schema's own file by a path that the user never gave.
func explain(err error) error {
	located, ok := errors.AsType[reporter.ErrorWithPos](err)
	if !ok || located.GetPosition().Filename != ownPath {
		return err
	}
	if at := located.GetPosition(); at.Line > 0 {
		return fmt.Errorf("line %d, column %d: %w", at.Line, at.Col, located.Unwrap())
	}
	return located.Unwrap()
}
