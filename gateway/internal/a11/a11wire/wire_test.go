package a11wire_test

import (
	"bytes"
	"flag"
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/actionmesh/actionmesh/gateway/internal/a11/a11wire"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/mesh"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // the command line can override it
	os.Exit(m.Run())
}

var (
	names = rapid.StringMatching(`[a-z_]([a-z0-9#-]{0,40}[a-z])?`)
	pairs = rapid.OneOf(rapid.Just(map[string]string(nil)), rapid.MapOfN(names, rapid.String(), 1, 3))
	ports = listOf(rapid.Custom(func(t *rapid.T) a11wire.Port {
		return a11wire.Port{Name: names.Draw(t, "port"), Node: names.Draw(t, "node")}
	}))
	fragments = rapid.Custom(func(t *rapid.T) a11wire.Fragment {
		chunk := a11wire.Chunk{Type: rapid.String().Draw(t, "type"), Attributes: pairs.Draw(t, "attributes"), Data: listOf(rapid.Byte()).Draw(t, "data")}
		if rapid.Bool().Draw(t, "timed") {
			chunk.Time = time.UnixMicro(rapid.Int64Range(-1<<50, 1<<60).Draw(t, "time"))
		}
		return a11wire.Fragment{Node: names.Draw(t, "node"), Chunk: chunk, Seq: rapid.Ptr(rapid.Uint32(), true).Draw(t, "seq"), Continued: rapid.Bool().Draw(t, "continued")}
	})
	actions = rapid.Custom(func(t *rapid.T) a11wire.Action {
		return a11wire.Action{ID: names.Draw(t, "id"), Name: names.Draw(t, "name"), Inputs: ports.Draw(t, "in"), Outputs: ports.Draw(t, "out"), Headers: pairs.Draw(t, "headers")}
	})
	messages = rapid.Custom(func(t *rapid.T) *a11wire.Message {
		return &a11wire.Message{Fragments: listOf(fragments).Draw(t, "fragments"), Actions: listOf(actions).Draw(t, "actions"), Headers: pairs.Draw(t, "headers")}
	})
)

func listOf[T any](item *rapid.Generator[T]) *rapid.Generator[[]T] {
	return rapid.OneOf(rapid.Just([]T(nil)), rapid.SliceOfN(item, 1, 4))
}

func TestMessagesSurviveAndCutOnesAreRefused(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		m := messages.Draw(r, "message")
		data := m.Encode()
		back, err := a11wire.Decode(data)
		check.OK(t, err)
		check.Equal(t, back, m)
		at := rapid.IntRange(0, len(data)-1).Draw(r, "at")
		for _, bad := range [][]byte{data[:at], append(bytes.Clone(data), 0)} {
			_, err = a11wire.Decode(bad)
			check.True(t, err != nil, "%x was accepted", bad)
		}
		// What is still a message after damage can be written and read again.
		data[at] = rapid.Byte().Draw(r, "damage")
		if damaged, err := a11wire.Decode(data); err == nil {
			_, err = a11wire.Decode(damaged.Encode())
			check.OK(t, err)
		}
	})
}

func TestPiecesJoinInAnyOrder(t *testing.T) {
	sizes := rapid.OneOf(rapid.IntRange(1, 200_000), rapid.IntRange(65526, 65529), rapid.IntRange(65519+65522, 65519+65524))
	rapid.Check(t, func(r *rapid.T) {
		var packets, sent, joined [][]byte
		for id, size := range rapid.SliceOfN(sizes, 1, 3).Draw(r, "sizes") {
			sent = append(sent, bytes.Repeat([]byte{byte(id), 1, 2, 3, 4, 5, 6}, size/7+1)[:size])
			for packet := range a11wire.Packets(sent[id], uint64(id)) {
				check.True(t, len(packet) <= a11wire.MaxPacket, "a packet has %d bytes", len(packet))
				packets = append(packets, bytes.Clone(packet))
			}
		}
		var assembler a11wire.Assembler
		for _, packet := range rapid.Permutation(packets).Draw(r, "order") {
			message, err := assembler.Add(packet)
			if check.OK(t, err); message != nil {
				joined = append(joined, message)
			}
		}
		slices.SortFunc(joined, bytes.Compare)
		check.True(t, slices.EqualFunc(joined, sent, bytes.Equal) && !assembler.Pending(), "the messages differ")
	})
}

func TestUnfinishedMessagesAreBounded(t *testing.T) {
	var many, long a11wire.Assembler
	var err error
	for id := uint64(0); err == nil && id < 65; id++ {
		for first := range a11wire.Packets(make([]byte, a11wire.MaxPacket), id) {
			_, err = many.Add(first)
			break
		}
	}
	check.Fails(t, err, mesh.ResourceExhausted, "limit of 64")
	for packet := range a11wire.Packets(make([]byte, a11wire.MaxMessage+1), 0) {
		_, err = long.Add(packet)
	}
	check.Fails(t, err, mesh.ResourceExhausted, "a message is over the limit")
}

func value(seq uint32, continued bool) a11wire.Fragment {
	return a11wire.Fragment{Node: "n", Seq: &seq, Continued: continued, Chunk: a11wire.Chunk{Type: mesh.TypeText, Data: fmt.Append(nil, seq)}}
}

func TestANodeDeliversInOrder(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		count := rapid.Uint32Range(0, 20).Draw(r, "count")
		sent := []a11wire.Fragment{a11wire.NullFinal("n", count)}
		var want, got []a11wire.Chunk
		for seq := range count {
			sent, want = append(sent, value(seq, true)), append(want, value(seq, true).Chunk)
		}
		var node a11wire.Node
		for _, f := range rapid.Permutation(sent).Draw(r, "order") {
			check.Equal(t, node.End, a11wire.Open)
			values, err := node.Add(&f)
			check.OK(t, err)
			got = append(got, values...)
		}
		check.Equal(t, []any{got, node.End, node.Ahead}, []any{want, a11wire.Final, 0})
	})
}

func TestANodeRefusesWhatBreaksItsRules(t *testing.T) {
	marker := a11wire.CloseMarker("n")
	for part, sent := range map[string][]a11wire.Fragment{
		"0 is repeated":            {value(0, true), value(0, true)},
		"3 is repeated":            {value(3, true), value(3, true)},
		"2, the final one is not":  {value(1, false), value(2, true)},
		"0, the final one is not":  {value(1, false), value(0, false)},
		"1, the final one is not":  {value(2, true), value(1, false)},
		"follows its close marker": {marker, value(0, true)},
		"without its fragment 0":   {value(1, false), marker},
		"has the status OK":        {a11wire.StatusFragment("n", nil)},
		"not supported":            {{Node: "n", Indirect: true}},
	} {
		var node a11wire.Node
		var err error
		for _, f := range sent {
			check.OK(t, err)
			_, err = node.Add(&f)
		}
		check.Contains(t, fmt.Sprint(err), part)
	}
}
