package main

import (
	"fmt"
	"io"

	"github.com/rocketmqgo/rocketmq-go/cmd/rmq/internal/textlines"
)

// readPassword returns the first line that is not blank.
func readPassword(r io.Reader, source string) (string, error) {
	for line, err := range textlines.Read(r) {
		if err != nil {
			return "", fmt.Errorf("%s: %w", source, err)
		}
		return string(line.Text), nil
	}
	return "", fmt.Errorf("%s holds no password", source)
}
