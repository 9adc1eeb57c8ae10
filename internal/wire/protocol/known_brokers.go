package protocol

import (
	"encoding/json"
	"time"
)

// KnownBrokersKVNamespace holds a [KnownBroker] under the name of each broker that the cluster has had.
// It is this project's own: a NameServer's routes keep no sign of a broker that has stopped.
const KnownBrokersKVNamespace = "RMQ_KNOWN_BROKERS"

// KnownBroker is what is remembered of a replica group.
type KnownBroker struct {
	Cluster string `json:"cluster"`
	Address string `json:"address"`
	// MissingSince is zero until it is found to have left the routes.
	MissingSince time.Time `json:"missingSince,omitzero"`
}

// Encode returns the value to store.
func (b KnownBroker) Encode() string {
	text, _ := json.Marshal(b) // its fields cannot fail
	return string(text)
}

// ParseKnownBroker reads a stored value.
func ParseKnownBroker(text string) (b KnownBroker, err error) {
	err = json.Unmarshal([]byte(text), &b)
	return b, err
}
