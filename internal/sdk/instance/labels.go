package instance

import (
	"context"
	"runtime/pprof"
)

// The pprof labels that tell one group's goroutines from another's.
const (
	LabelGroup = "rocketmq.group"
	LabelRole  = "rocketmq.role"
)

// Labelled runs work on this goroutine under a group's labels.
func Labelled(ctx context.Context, group, role string, work func(context.Context)) {
	pprof.Do(ctx, pprof.Labels(LabelGroup, group, LabelRole, role), work)
}
