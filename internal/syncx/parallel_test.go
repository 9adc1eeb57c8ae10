package syncx

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAPanicInParallelWorkReachesTheCaller(t *testing.T) {
	err := Guard(func() { _ = Each(2, []int{1, 2, 3}, func(int) error { panic("planted") }) })
	require.ErrorContains(t, err, "planted")
}
