package main

import (
	"context"
	"encoding/json"
	"io"
	"net"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

// service is what protoc would generate for two methods on BytesValue. The
// caller shares one channel among all calls, as gRPC's guide to performance advises.
var service = grpc.ServiceDesc{
	ServiceName: "bench.Bench", HandlerType: (*any)(nil),
	Methods: []grpc.MethodDesc{{
		MethodName: "Echo",
		Handler: func(_ any, _ context.Context, decode func(any) error, _ grpc.UnaryServerInterceptor) (any, error) {
			request := new(wrapperspb.BytesValue)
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
			return o.produce(stream.Context(), func(chunk []byte) error { return stream.SendMsg(wrapperspb.Bytes(chunk)) })
		},
	}},
}

func serveGRPC(options ...grpc.ServerOption) (address string) {
	listener, server := must(net.Listen("tcp", "127.0.0.1:0")), grpc.NewServer(options...)
	server.RegisterService(&service, none{})
	server.RegisterService(&structService, none{})
	go func() { ok(server.Serve(listener)) }()
	return listener.Addr().String()
}

func (r *rig) grpcCall(data []byte) ([]byte, error) {
	var reply wrapperspb.BytesValue
	err := r.grpc.Invoke(ctx, "/bench.Bench/Echo", wrapperspb.Bytes(data), &reply)
	return reply.GetValue(), err
}

func (r *rig) grpcStream(t *tally) {
	stream := must(r.grpc.NewStream(ctx, &service.Streams[0], "/bench.Bench/Stream"))
	ok(stream.SendMsg(wrapperspb.Bytes(must(json.Marshal(t.order)))))
	ok(stream.CloseSend())
	for {
		var chunk wrapperspb.BytesValue
		err := stream.RecvMsg(&chunk)
		if err == io.EOF {
			return
		}
		ok(err)
		ok(t.take(chunk.GetValue()))
	}
}
