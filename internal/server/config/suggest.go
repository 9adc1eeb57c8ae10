package config

import (
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/rocketmqgo/rocketmq-go/internal/server/broker"
)

// whyIgnored explains an unknown key, and names the known one that was probably meant.
func whyIgnored(key string) string {
	const ignored, longestKey = "not supported, and ignored", 64
	// These are Apache's own, however close they are to one of ours.
	if key == "brokerIP2" || key == "haListenPort" || len(key) > longestKey {
		return ignored
	}
	closest, distance := "", min(len(key)/4, 2)+1
	for _, known := range broker.ConfigKeys() {
		if d := levenshtein.ComputeDistance(strings.ToLower(key), strings.ToLower(known)); d < distance {
			closest, distance = known, d
		}
	}
	if closest == "" {
		return ignored
	}
	return "unknown, and ignored: did you mean " + closest + "?"
}
