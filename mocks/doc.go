// Package mocks holds gomock mocks of every interface that an application
// depends on or implements. For tests against a real broker, see package rmqtest.
package mocks

//go:generate go tool mockgen -package mocks -source ../producer/producer.go -destination sender.go
//go:generate go tool mockgen -package mocks -source ../producer/async.go -destination async_sender.go
//go:generate go tool mockgen -package mocks -source ../producer/transaction.go -destination transaction_sender.go
//go:generate go tool mockgen -package mocks -source ../producer/selector.go -destination selector.go
//go:generate go tool mockgen -package mocks -source ../consumer/handler.go -destination subscriber.go
//go:generate go tool mockgen -package mocks -source ../consumer/pull.go -destination puller.go
//go:generate go tool mockgen -package mocks -source ../consumer/pop_receive.go -destination receiver.go
//go:generate go tool mockgen -package mocks -source ../consumer/offset_store.go -destination offset_store.go
//go:generate go tool mockgen -package mocks -source ../consumer/allocator.go -destination allocator.go
//go:generate go tool mockgen -package mocks -source ../consumer/dedup_store.go -destination dedup_store.go
