package interop

import (
	"maps"
	"testing"

	"github.com/rocketmqgo/rocketmq-go/internal/testkit/testbed"
	"github.com/rocketmqgo/rocketmq-go/interop/apache"
)

// scenarios use other projects' clients alone, by name.
type scenarios map[string]func(*testing.T, foreign)

func runScenarios(t *testing.T, bed func(*testing.T, apache.Version) *testbed.Bed) {
	t.Parallel()
	all := producerScenarios()
	maps.Copy(all, consumerScenarios())
	for name, scenario := range all {
		t.Run(name, func(t *testing.T) { eachClient(t, bed, scenario) })
	}
}

func TestForeignClientsOnTheBundledBroker(t *testing.T) { runScenarios(t, onBundled) }

// The control: it shows that the scenarios ask of the bundled broker what Apache's does.
func TestLongForeignClientsOnApache(t *testing.T) {
	testbed.Long(t)
	runScenarios(t, onApache)
}

func onBundled(t *testing.T, _ apache.Version) *testbed.Bed { return testbed.StartBundled(t) }

// eachPairing runs test for each foreign client, on Apache and on the bundled broker.
func eachPairing(t *testing.T, test func(*testing.T, foreign)) {
	t.Parallel()
	t.Run("apache", func(t *testing.T) { eachClient(t, onApache, test) })
	t.Run("bundled", func(t *testing.T) { eachClient(t, onBundled, test) })
}
