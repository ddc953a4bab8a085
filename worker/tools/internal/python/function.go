// Package python serves the Python files of a folder: @udf_tool functions from a
// [Pool] of warm interpreters, and the actions of the SDK from one [Server].
package python

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/worker/tools/internal/child"
)

// A Function is a tool in a Python file.
type Function struct {
	Path, Name, Doc string
	// File says that it takes a whole file of records.
	File bool
	// Hint is the JSON Schema of its argument's type hint, or of one item of a file.
	Hint json.RawMessage

	overdue error
}

// A Folder is the Python files of one folder. Each has its own interpreters, so
// that two folders can have modules of one name.
type Folder struct {
	// ImportPath is the folder, and then the one in which the search began.
	ImportPath []string `json:"folders"`
	// Sources holds, by path, the files that may have tools.
	Sources map[string][]byte `json:"sources"`
}

// Scan returns the tools in those of the folder's files that use a tool
// decorator. The interpreter that imported them stays for the first call.
func (p *Pool) Scan(ctx context.Context) (functions []*Function, _ error) {
	ctx, cancel := context.WithTimeoutCause(ctx, p.timeout, mesh.Errorf(mesh.DeadlineExceeded, "importing the tools took over %v", p.timeout))
	defer cancel()
	in, err := launch(ctx, p.program, p.folder, p.log)
	if err != nil {
		return nil, err
	}
	p.mu.Lock()
	p.size++
	p.mu.Unlock()
	defer p.release(in, false)
	answer, err := in.exchange(ctx, p.log, func() error {
		in.send(askScan, nil)
		return nil
	}, nil)
	if err != nil {
		return nil, err
	}
	var files []struct {
		Path, Error string
		Functions   []*Function
	}
	problems := []error{json.Unmarshal(answer, &files)}
	for _, file := range files {
		if file.Error != "" {
			problems = append(problems, fmt.Errorf("%s: UDFLoadError: %s", file.Path, file.Error))
		}
		for _, f := range file.Functions {
			f.Path = file.Path
			f.overdue = mesh.Errorf(mesh.DeadlineExceeded, "the tool %s ran for over %v", f.Name, p.timeout)
			functions = append(functions, f)
		}
	}
	return functions, errors.Join(problems...)
}

// Bind returns f as an action, under its name in lower case.
func (p *Pool) Bind(f *Function) mesh.Binding {
	schema := &mesh.Schema{Name: strings.ToLower(f.Name), Description: f.Doc}
	serve := f.serveRecord
	if f.File {
		serve = f.serveFile
		schema.Inputs = []mesh.Port{{Name: "items", Type: mesh.TypeJSON, Description: "The records of one file, an object each."}}
		schema.Outputs = []mesh.Port{{Name: "outputs", Type: mesh.TypeJSON, Description: "The rows, each {source_index, data}."}}
	} else {
		schema.Inputs = []mesh.Port{{Name: "data", Type: mesh.TypeJSON, Unary: true, Required: true, Description: "The function's argument."}}
		schema.Outputs = []mesh.Port{{Name: "result", Type: mesh.TypeJSON, Unary: true, Description: "What the function returns."}}
	}
	if len(f.Hint) > 0 {
		// Python does not enforce a hint, so the schema allows any other value too.
		schema.Inputs[0].JSONSchema = fmt.Appendf(nil, `{"anyOf":[%s,{}]}`, f.Hint)
	}
	return mesh.Bind(schema, func(ctx context.Context, a *mesh.Action) error { return serve(ctx, a, p) })
}

func (f *Function) serveRecord(ctx context.Context, a *mesh.Action, p *Pool) error {
	data, err := a.Input("data").Consume(ctx)
	if err == nil {
		data.Data, err = child.JSON("data", data)
	}
	if err != nil {
		return err
	}
	return p.with(ctx, f, func(ctx context.Context, in *interpreter) error {
		result, err := in.exchange(ctx, a.Logger(), func() error {
			in.send(askRecord, data.Data)
			return nil
		}, nil)
		if err != nil {
			return err
		}
		return a.Output("result").Finalize(ctx, mesh.Chunk{Data: result})
	})
}

func (f *Function) serveFile(ctx context.Context, a *mesh.Action, p *Pool) error {
	return p.with(ctx, f, func(ctx context.Context, in *interpreter) error {
		outputs := a.Output("outputs")
		_, err := in.exchange(ctx, a.Logger(), func() error {
			for item, err := range a.Input("items").All(ctx) {
				if err == nil {
					item.Data, err = child.JSON("items", item)
				}
				if err != nil {
					return err
				}
				in.send(askItem, item.Data)
			}
			in.send(askFile, nil)
			return nil
		}, func(row []byte) error { return outputs.Put(ctx, mesh.Chunk{Data: row}) })
		return err
	})
}
