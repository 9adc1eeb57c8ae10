package broker

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sirupsen/logrus"

	"github.com/rocketmqgo/rocketmq-go/internal/server/store"
)

// overridesName is the file in the data directory that keeps the settings changed at run time.
const overridesName = "settings.json"

// Origins says which keys of a Config were set on purpose, and so can end a change made at run time.
type Origins struct {
	// InFile are the keys that the configuration file has. One ends the change once its value is another than it was.
	InFile []string
	// Given are those of flags and options, which always do.
	Given []string
}

// override is a setting changed at run time.
type override struct {
	Value string `json:"value"`
	// InFile is what the configuration file said at that time, or nil.
	InFile *string `json:"inFile,omitempty"`
}

// overrides keeps the settings changed at run time. The catalog's configuring lock guards it.
type overrides struct {
	store  *store.Store
	inFile map[string]*string
	byKey  map[string]override
}

// load returns cfg with the saved changes that origins leave in force, and forgets the others.
func (o *overrides) load(cfg *Config, origins Origins, log logrus.FieldLogger) (*Config, error) {
	o.inFile, o.byKey = make(map[string]*string), make(map[string]override)
	shown := cfg.shown()
	for _, key := range origins.InFile {
		value := shown[key]
		o.inFile[key] = &value
	}
	data, err := o.store.ReadFile(overridesName)
	if errors.Is(err, fs.ErrNotExist) {
		return cfg, nil
	}
	var saved map[string]override
	if err == nil {
		err = json.Unmarshal(data, &saved)
	}
	cfg = cfg.clone()
	var kept []string
	for _, key := range slices.Sorted(maps.Keys(saved)) {
		was, now := saved[key], o.inFile[key]
		if slices.Contains(origins.Given, key) || now != nil && (was.InFile == nil || *was.InFile != *now) {
			log.Warnf("%s=%s replaces the value %s, which it had been given while the broker ran", key, shown[key], was.Value)
			continue
		}
		err = cmp.Or(err, cfg.setLive(key, was.Value))
		o.byKey[key], kept = override{was.Value, now}, append(kept, key+"="+was.Value)
	}
	if err = cmp.Or(err, cfg.Validate()); err != nil {
		return nil, fmt.Errorf("%s holds settings changed at run time; correct or delete it: %w", filepath.Join(cfg.StoreDirs[0], overridesName), err)
	}
	if len(kept) > 0 {
		log.Warnf("these settings were changed at run time and still hold: %s", strings.Join(kept, " "))
	}
	if current := encodeOverrides(o.byKey); !bytes.Equal(current, data) {
		err = o.store.ReplaceFile(overridesName, current)
	}
	return cfg, err
}

// save makes the values that cfg has for keys outlive a restart.
func (o *overrides) save(cfg *Config, keys []string) error {
	next, shown := maps.Clone(o.byKey), cfg.shown()
	for _, key := range keys {
		key = CanonicalKey(key)
		next[key] = override{shown[key], o.inFile[key]}
	}
	if err := o.store.ReplaceFile(overridesName, encodeOverrides(next)); err != nil {
		return fmt.Errorf("%w the settings: %w", store.ErrWriteFailed, err)
	}
	o.byKey = next
	return nil
}

func encodeOverrides(byKey map[string]override) []byte {
	data, _ := json.MarshalIndent(byKey, "", "  ") // strings always encode
	return append(data, '\n')
}
