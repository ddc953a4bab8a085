package main

import (
	"context"
	"encoding/binary"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/actionmesh/actionmesh/mesh"
)

// The two actions stand in for a speech model and a language model.

const (
	sampleRate = 16000
	// loud is the share of full scale from which a frame counts as a sound.
	loud = 0.05
)

type listenIn struct {
	Audio mesh.Reader[[]byte] `json:"audio" mime:"audio/pcm" jsonschema:"16-bit little-endian samples, at 16 kHz"`
	Text  mesh.Writer[string] `json:"text"`
}

type listenOut struct {
	Seconds float64 `json:"seconds"`
}

var listenAction = mesh.Func("listen", listen, mesh.WithDescription("Says when a sound begins."))

func listen(ctx context.Context, in listenIn) (out listenOut, _ error) {
	wasLoud := false
	for frame, err := range in.Audio.All(ctx) {
		if err != nil {
			return out, err
		}
		isLoud := peak(frame) >= loud
		if isLoud && !wasLoud {
			if err := in.Text.Put(ctx, fmt.Sprintf("A sound at %.1f s. ", out.Seconds)); err != nil {
				return out, err
			}
		}
		wasLoud = isLoud
		out.Seconds += float64(len(frame)/2) / sampleRate
	}
	return out, nil
}

func peak(frame []byte) (share float64) {
	for ; len(frame) >= 2; frame = frame[2:] {
		share = max(share, math.Abs(float64(int16(binary.LittleEndian.Uint16(frame))))/math.MaxInt16)
	}
	return share
}

type chatIn struct {
	Prompt string              `json:"prompt"`
	Text   mesh.Writer[string] `json:"text"`
}

func answerTo(prompt string) string {
	return "You said: " + prompt + " This answer is a durable call, so reload the page now. " +
		"The words so far come back from its log, and the rest follow as the worker writes them, each of them once."
}

// chatAction waits for pace before each word.
func chatAction(pace func() <-chan time.Time) mesh.Binding {
	return mesh.Func("chat", func(ctx context.Context, in chatIn) (done struct{}, _ error) {
		for word := range strings.SplitAfterSeq(answerTo(in.Prompt), " ") {
			select {
			case <-pace():
			case <-ctx.Done():
				return done, ctx.Err()
			}
			if err := in.Text.Put(ctx, word); err != nil {
				return done, err
			}
		}
		return done, nil
	}, mesh.WithDescription("Answers slowly."))
}
