// Package samples holds the actions that the binary can serve, which are smoke
// tests of any deployment.
package samples

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"strings"
	"time"

	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/worker"
)

// progressLines is how many lines wordcount reads between reports.
const progressLines = 10000

// The inputs and outputs of the samples.
type (
	UpperIn struct {
		Text string `json:"text" jsonschema:"Any text."`
	}
	UpperOut struct {
		Result string `json:"result" jsonschema:"The text in upper case."`
	}
	EchoIn struct {
		Input  mesh.Reader[mesh.Chunk] `json:"input" jsonschema:"Chunks of any media type."`
		Output mesh.Writer[mesh.Chunk] `json:"output" jsonschema:"The same chunks."`
	}
	Counts struct {
		Lines int `json:"lines"`
		Words int `json:"words"`
	}
	WordCountIn struct {
		Lines    mesh.Reader[string] `json:"lines" jsonschema:"A text, one line in each value."`
		Progress mesh.Writer[Counts] `json:"progress" jsonschema:"The counts so far, after every 10,000 lines."`
	}
	WordCountOut struct {
		Counts Counts `json:"counts" jsonschema:"The counts of the whole text."`
	}
	SHA256In struct {
		Data mesh.Reader[[]byte] `json:"data" jsonschema:"The bytes, in pieces."`
	}
	SHA256Out struct {
		Digest string `json:"digest" jsonschema:"The digest, in hex."`
	}
	TickIn struct {
		Count int              `json:"count" jsonschema:"How many ticks to send."`
		Every string           `json:"every" default:"100ms" jsonschema:"The time before each tick, such as 100ms."`
		Ticks mesh.Writer[int] `json:"ticks" jsonschema:"The numbers from 1 to count."`
	}
	SleepIn struct {
		Duration string `json:"duration" jsonschema:"How long to sleep, such as 1.5s."`
	}
	SleepOut struct {
		Worker string `json:"worker" jsonschema:"The id of the worker that slept."`
	}
)

// The contracts of the samples.
var (
	Upper     = define[UpperIn, UpperOut]("upper", "Turns text into upper case.", mesh.Idempotent())
	Echo      = define[EchoIn, struct{}]("echo", "Returns its input, chunk for chunk.")
	WordCount = define[WordCountIn, WordCountOut]("wordcount", "Counts the lines and words of a text.", mesh.WithLines("progress"))
	SHA256    = define[SHA256In, SHA256Out]("sha256", "Computes the SHA-256 digest of a stream of bytes.")
	Tick      = define[TickIn, struct{}]("tick", "Counts up at a steady pace.", mesh.WithLines("ticks"))
	Sleep     = define[SleepIn, SleepOut]("sleep", "Holds a slot for a while, and says on which worker.")
)

func define[In, Out any](name, description string, opts ...mesh.Option) mesh.Contract[In, Out] {
	return mesh.Define[In, Out](name, append(opts, mesh.WithDescription(description), mesh.WithTags("sample"), mesh.ReadOnly())...)
}

// Bindings returns all of the samples.
func Bindings() []mesh.Binding {
	return []mesh.Binding{Upper.Bind(upper), Echo.Bind(echo), WordCount.Bind(wordCount), SHA256.Bind(digest), Tick.Bind(tick), Sleep.Bind(sleep)}
}

func upper(_ context.Context, in UpperIn) (UpperOut, error) {
	return UpperOut{strings.ToUpper(in.Text)}, nil
}

func echo(ctx context.Context, in EchoIn) (none struct{}, _ error) {
	for chunk, err := range in.Input.All(ctx) {
		if err == nil {
			err = in.Output.Put(ctx, chunk)
		}
		if err != nil {
			return none, err
		}
	}
	return none, nil
}

func wordCount(ctx context.Context, in WordCountIn) (out WordCountOut, _ error) {
	for line, err := range in.Lines.All(ctx) {
		for range strings.FieldsSeq(line) {
			out.Counts.Words++
		}
		if out.Counts.Lines++; err == nil && out.Counts.Lines%progressLines == 0 {
			err = in.Progress.Put(ctx, out.Counts)
		}
		if err != nil {
			return out, err
		}
	}
	return out, nil
}

func digest(ctx context.Context, in SHA256In) (SHA256Out, error) {
	hash := sha256.New()
	for piece, err := range in.Data.All(ctx) {
		if err != nil {
			return SHA256Out{}, err
		}
		hash.Write(piece)
	}
	return SHA256Out{hex.EncodeToString(hash.Sum(nil))}, nil
}

func tick(ctx context.Context, in TickIn) (none struct{}, _ error) {
	every, err := duration("every", in.Every)
	began := time.Now()
	for n := 1; err == nil && n <= in.Count; n++ {
		if err = wait(ctx, time.Duration(n)*every-time.Since(began)); err == nil {
			err = in.Ticks.Put(ctx, n)
		}
	}
	return none, err
}

func sleep(ctx context.Context, in SleepIn) (SleepOut, error) {
	length, err := duration("duration", in.Duration)
	if err == nil {
		err = wait(ctx, length)
	}
	return SleepOut{worker.ID(ctx)}, err
}

func duration(port, text string) (time.Duration, error) {
	length, err := time.ParseDuration(text)
	if err != nil || length < 0 {
		return 0, mesh.Errorf(mesh.InvalidArgument, "input %q is %.40q; want a duration such as 100ms or 1.5s", port, text)
	}
	return length, nil
}

func wait(ctx context.Context, length time.Duration) error {
	if length > 0 {
		select {
		case <-time.After(length):
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}
