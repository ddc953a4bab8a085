package console_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"image"
	"image/color"
	"image/png"
	"strings"

	"github.com/actionmesh/actionmesh/mesh"
)

const markup = `<img src=x onerror="document.title='taken'"><script>document.title='taken'</script>`

type (
	options struct {
		Temperature float64 `json:"temperature,omitempty" jsonschema:"From 0 to 2."`
		Seed        int64   `json:"seed,omitempty"`
		Terse       bool    `json:"terse,omitempty"`
	}
	generateIn struct {
		Prompt  string              `json:"prompt" jsonschema:"What to ask the model."`
		Options options             `json:"options,omitzero"`
		Tokens  mesh.Writer[string] `json:"tokens" jsonschema:"The answer, as it is made."`
	}
	usage struct {
		Tokens  int     `json:"tokens"`
		Options options `json:"options"`
	}
	generateOut struct {
		Usage usage `json:"usage"`
	}
	renderIn struct {
		Tenant string              `header:"x-tenant" jsonschema:"Who pays."`
		Frames mesh.Writer[[]byte] `json:"frames" mime:"image/png"`
	}
	renderOut struct {
		Sound   []byte `json:"sound" mime:"audio/wav"`
		Archive []byte `json:"archive"`
	}
)

// generate answers with its prompt, word by word.
var generate = mesh.Define[generateIn, generateOut]("generate", mesh.WithDescription("Streams a model's answer to a prompt."), mesh.WithTags("model"))

func answer(ctx context.Context, in generateIn) (out generateOut, _ error) {
	words := strings.SplitAfter(in.Prompt, " ")
	mesh.Logger(ctx).Info("asked", "first", words[0])
	for i, word := range words {
		mesh.ReportProgress(ctx, mesh.Progress{Done: float64(i + 1), Total: float64(len(words)), Message: "Words"})
		if err := in.Tokens.Put(ctx, word); err != nil {
			return out, err
		}
	}
	return generateOut{usage{len(words), in.Options}}, nil
}

var render = mesh.Define[renderIn, renderOut]("render", mesh.WithDescription("Draws two frames, with a sound."), mesh.WithTags("media"))

// draw sends each of two pictures in two pieces.
func draw(ctx context.Context, in renderIn) (renderOut, error) {
	for _, width := range []int{160, 240} {
		picture, encoded := image.NewRGBA(image.Rect(0, 0, width, 100)), new(bytes.Buffer)
		for i := range width * 100 {
			picture.Set(i%width, i/width, color.RGBA{uint8(i % width), uint8(i / width * 2), 220, 255})
		}
		_ = png.Encode(encoded, picture)
		for _, piece := range [][]byte{encoded.Next(40), encoded.Bytes()} {
			if err := in.Frames.Put(ctx, piece); err != nil {
				return renderOut{}, err
			}
		}
	}
	second, _ := binary.Append([]byte("RIFF\x64\x1f\x00\x00WAVEfmt "), binary.LittleEndian, []uint32{16, 1<<16 | 1, 8000, 8000, 8<<16 | 1, 0x61746164, 8000})
	return renderOut{append(second, make([]byte, 8000)...), []byte(in.Tenant)}, nil
}

type linesIn struct {
	Lines mesh.Reader[string] `json:"lines"`
	Other string              `json:"other,omitempty"`
	Same  mesh.Writer[string] `json:"same"`
}

var copyLines = mesh.Func("lines", func(ctx context.Context, in linesIn) (none struct{}, _ error) {
	for line, err := range in.Lines.All(ctx) {
		if err == nil {
			err = in.Same.Put(ctx, line)
		}
		if err != nil {
			return none, err
		}
	}
	return none, nil
}, mesh.WithLines("same"))

type hangIn struct {
	Words mesh.Writer[string] `json:"words"`
}

var hang = mesh.Define[hangIn, struct{}]("hang")

// hanging sends one word, and tells ended when its call is cancelled.
func hanging(ended chan<- bool) mesh.Binding {
	return hang.Bind(func(ctx context.Context, in hangIn) (none struct{}, _ error) {
		_ = in.Words.Put(ctx, "begun")
		<-ctx.Done()
		ended <- true
		return none, ctx.Err()
	})
}
