// Package rmqpb is the gRPC protocol of RocketMQ 5, apache.rocketmq.v2, as generated code.
//
// The definitions are those of Apache RocketMQ, Copyright The Apache Software Foundation, under the
// Apache License 2.0; see NOTICE. They differ in two things that never reach the wire: the names of the files,
// and the package of the messages. Protobuf panics when a name is registered twice, so with Apache's
// names this package could not be linked beside Apache's Go client. The service keeps its name.
//
// To regenerate, run generate.sh in this directory. It needs npm and protoc, and names the versions.
package rmqpb
