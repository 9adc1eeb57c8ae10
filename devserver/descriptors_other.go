//go:build !unix

package devserver

import "math"

func descriptorLimit() int { return math.MaxInt32 }
