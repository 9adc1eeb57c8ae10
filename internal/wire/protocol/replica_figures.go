package protocol

import "strconv"

// Runtime figures that only a replica of the bundled broker reports.
const (
	FigureReplicaRole = "replicaRole"
	FigureReplicaTerm = "replicaTerm"
	FigureReplicaLag  = "replicaLagBytes"
)

// FigureLagOf names the figure in which a leader reports the lag of the follower with a broker id.
func FigureLagOf(brokerID int) string { return FigureReplicaLag + "." + strconv.Itoa(brokerID) }
