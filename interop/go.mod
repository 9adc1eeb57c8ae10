module github.com/rocketmqgo/rocketmq-go/interop

go 1.25.0

replace github.com/rocketmqgo/rocketmq-go => ../

require (
	github.com/gofrs/flock v0.13.0
	github.com/rocketmqgo/rocketmq-go v0.0.0
	github.com/stretchr/testify v1.12.1
	golang.org/x/sync v0.22.0
)

require golang.org/x/sys v0.47.0 // indirect
