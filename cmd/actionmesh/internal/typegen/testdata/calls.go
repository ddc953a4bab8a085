package main

import (
	"context"

	"github.com/actionmesh/actionmesh/mesh"
)

func calls(ctx context.Context, d mesh.Executor) {
	messages := []ChatMessagesItem{{Role: "user", Content: "hi", ReplyTo: &ChatMessagesItem{}}}
	in := ChatIn{Messages: messages, MaxTokens: new(int64(2)), Audio: mesh.Values([]byte("x"))}
	in.Text = mesh.Each(func(context.Context, string) error { return nil })
	out, _ := Chat.Invoke(ctx, d, in)
	var _ int64 = out.Tokens

	Chat.Invoke(ctx, d, X9OddIn{}) // wrong
	in.Secret = "x"                // wrong
	in.Audio = mesh.Values("text") // wrong
	var _ string = out.Cost        // wrong
}
