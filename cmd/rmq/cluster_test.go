package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmqgo/rocketmq-go/admin"
)

func TestOnlyApachesRatesComeWithARemark(t *testing.T) {
	assert.NotContains(t, newShell(t).ok("cluster"), "count retries")
	var out strings.Builder
	require.NoError(t, writeTables(&out, clusterTables([]admin.BrokerStats{{}, {CountsAll: true}}, nil)...))
	assert.Contains(t, out.String(), "count retries")
}
