//go:build !linux && !darwin && !freebsd && !windows

package vfs

import "errors"

func (OS) Space(string) (Space, error) { return Space{}, errors.ErrUnsupported }
