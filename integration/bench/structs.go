package main

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/typepb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/actionmesh/actionmesh/mesh"
)

// A query has five fields, and so five ports each way. gRPC has the same five in a
// typepb.Field, which is a message that protoc has generated.
type query struct {
	Text   string `json:"text"`
	Model  string `json:"model"`
	Number int32  `json:"number"`
	Limit  int32  `json:"limit"`
	Exact  bool   `json:"exact"`
}

// A piece is a token as a small struct.
type piece struct {
	Text   string `json:"text"`
	Number int32  `json:"number"`
	Last   bool   `json:"last"`
}

var (
	echoQuery    = mesh.Define[query, query]("echo_query", mesh.Idempotent())
	echoWhole    = mesh.Define[*query, *query]("echo_whole", mesh.Idempotent())
	streamPieces = mesh.Define[streamIn[piece], none]("stream_pieces")
)

func structBindings() []mesh.Binding {
	return []mesh.Binding{
		echoQuery.Bind(func(_ context.Context, in query) (query, error) { return in, nil }),
		echoWhole.Bind(func(_ context.Context, in *query) (*query, error) { return in, nil }),
		streamPieces.Bind(func(ctx context.Context, in streamIn[piece]) (none, error) {
			return none{}, producePieces(in.Order.Span, func(p piece) error { return in.Chunks.Put(ctx, p) })
		}),
	}
}

func producePieces(span time.Duration, send func(piece) error) (err error) {
	for n, began := int32(0), time.Now(); err == nil && (n%64 != 0 || time.Since(began) < span); n++ {
		err = send(piece{Text: token, Number: n})
	}
	return err
}

var structService = grpc.ServiceDesc{
	ServiceName: "bench.Structs", HandlerType: (*any)(nil),
	Methods: []grpc.MethodDesc{{
		MethodName: "Echo",
		Handler: func(_ any, _ context.Context, decode func(any) error, _ grpc.UnaryServerInterceptor) (any, error) {
			request := new(typepb.Field)
			return request, decode(request)
		},
	}},
	Streams: []grpc.StreamDesc{{
		StreamName: "Stream", ServerStreams: true,
		Handler: func(_ any, stream grpc.ServerStream) error {
			var request wrapperspb.BytesValue
			var o order
			ok(stream.RecvMsg(&request))
			ok(json.Unmarshal(request.GetValue(), &o))
			return producePieces(o.Span, func(p piece) error {
				return stream.SendMsg(&typepb.Field{Name: p.Text, Number: p.Number, Packed: p.Last})
			})
		},
	}},
}

func (r *rig) structWorkloads() []workload {
	return []workload{
		{"struct calls", "k/s", []contender{
			{"gRPC", queryRate(r.grpcQuery)},
			{"a port for each field", queryRate(func(q query) (query, error) { return echoQuery.Invoke(ctx, r.mesh, q) })},
			{"one port", queryRate(func(q query) (query, error) { return *must(echoWhole.Invoke(ctx, r.mesh, &q)), nil })},
		}},
		{"struct tokens", "M/s", []contender{{"gRPC", pieceRate(r.grpcPieces)}, {"actionmesh", pieceRate(r.meshPieces)}}},
	}
}

func queryRate(call func(query) (query, error)) func() float64 {
	text := string(filler[:100])
	return func() float64 {
		return perSecond(64, func() {
			q := query{text, "a-small-model", int32(requests.Add(1)), 256, true}
			if must(call(q)) != q {
				ok(errors.New("an echo has changed"))
			}
		}) / 1000
	}
}

func (r *rig) grpcQuery(q query) (query, error) {
	var reply typepb.Field
	err := r.grpc.Invoke(ctx, "/bench.Structs/Echo", &typepb.Field{Name: q.Text, TypeUrl: q.Model, Number: q.Number, OneofIndex: q.Limit, Packed: q.Exact}, &reply)
	return query{reply.GetName(), reply.GetTypeUrl(), reply.GetNumber(), reply.GetOneofIndex(), reply.GetPacked()}, err
}

func pieceRate(stream func(take func(piece) error)) func() float64 {
	return func() float64 {
		count, began := int32(0), time.Now()
		stream(func(p piece) error {
			if count++; p != (piece{Text: token, Number: count - 1}) {
				return errors.New("a token has changed")
			}
			return nil
		})
		return float64(count) / time.Since(began).Seconds() / 1e6
	}
}

func (r *rig) meshPieces(take func(piece) error) {
	must(streamPieces.Invoke(ctx, r.mesh, streamIn[piece]{order{Span: *span}, mesh.Each(func(_ context.Context, p piece) error { return take(p) })}))
}

func (r *rig) grpcPieces(take func(piece) error) {
	stream := must(r.grpc.NewStream(ctx, &structService.Streams[0], "/bench.Structs/Stream"))
	ok(stream.SendMsg(wrapperspb.Bytes(must(json.Marshal(order{Span: *span})))))
	ok(stream.CloseSend())
	for {
		var field typepb.Field
		err := stream.RecvMsg(&field)
		if err == io.EOF {
			return
		}
		ok(err)
		ok(take(piece{field.GetName(), field.GetNumber(), field.GetPacked()}))
	}
}
