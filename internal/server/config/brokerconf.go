// Package config reads Apache's broker.conf, and the files that it names.
package config

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/rocketmqgo/rocketmq-go/internal/server/broker"
)

// maxFileSize bounds a configuration file.
const maxFileSize = 1 << 20

// Report is what a file held.
type Report struct {
	// Keys are those that it set, in their current spelling.
	Keys []string
	// Warnings name each key that has no effect.
	Warnings []string
}

// Load applies the file at path to cfg. See Parse.
func Load(path string, cfg *broker.Config) (Report, error) {
	f, err := os.Open(path)
	if err != nil {
		return Report{}, fmt.Errorf("read the configuration: %w", err)
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, maxFileSize+1))
	if err != nil {
		return Report{}, fmt.Errorf("read the configuration: %w", err)
	}
	if len(data) > maxFileSize {
		return Report{}, fmt.Errorf("%s: over %d bytes, too large for a configuration file", path, maxFileSize)
	}
	return Parse(path, data, cfg)
}

// Parse applies the text of a broker.conf to cfg. It warns about each key that
// has no effect and reports every bad value, both as "name:line: key: ...".
func Parse(name string, data []byte, cfg *broker.Config) (Report, error) {
	var warnings []string
	var errs []error
	lineOf := make(map[string]int)
	for number, line := range logicalLines(data) {
		key, value, err := splitLine(line)
		if err != nil {
			errs = append(errs, fmt.Errorf("%s:%d: %w", name, number, err))
			continue
		}
		place := fmt.Sprintf("%s:%d: %s", name, number, key)
		switch err := apply(cfg, key, value, line); {
		case errors.Is(err, broker.ErrUnknownKey):
			warnings = append(warnings, place+": "+whyIgnored(key))
		case err != nil:
			errs = append(errs, fmt.Errorf("%s: %w", place, err))
		default:
			key = broker.CanonicalKey(key)
			if earlier, ok := lineOf[key]; ok {
				warnings = append(warnings, fmt.Sprintf("%s: replaces the value on line %d", place, earlier))
			}
			lineOf[key] = number
		}
	}
	return Report{slices.Sorted(maps.Keys(lineOf)), warnings}, errors.Join(errs...)
}

func apply(cfg *broker.Config, key, value, line string) error {
	err := cfg.Set(key, value)
	if errors.Is(err, broker.ErrUnknownKey) {
		if reason := unsafeToIgnore(key); reason != "" && !strings.EqualFold(value, "false") {
			return errors.New(reason)
		}
		return err
	}
	if mistake := checkSpelling(value, line); mistake != nil {
		return mistake
	}
	return err
}

// unsafeToIgnore explains the switches whose user would otherwise believe the broker protected.
func unsafeToIgnore(key string) string {
	switch strings.ToLower(key) {
	case "authenticationenabled", "authorizationenabled":
		return "ACL 2.0 is not supported, and the broker would be open to all: use aclEnable=true with plain_acl.yml"
	case "aclenable", "aclenabled", "enableacl":
		return "the broker would be open to all: write aclEnable"
	case "enablecontrollermode":
		return "controller mode is not supported, and the broker would run alone: form a replica group with enableDLegerCommitLog=true"
	case "enabledlegercommitlog", "enabledledgercommitlog":
		return "the broker would run alone: write enableDLegerCommitLog"
	}
	return ""
}
