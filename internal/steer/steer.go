// Package steer holds what a caller says about where and when its call should run,
// and the arithmetic by which all callers come to the same choice with no table.
package steer

import (
	"cmp"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/actionmesh/actionmesh/internal/limit"
)

// Priorities. A lower number goes first.
const (
	Urgent  = 1
	Default = 3
	Lowest  = 5
)

// A Share is a call's standing in a queue. The zero Share is that of a call that
// says nothing.
type Share struct {
	Priority int // 0 is Default
	Tenant   string
	Weight   int // 0 is 1
}

// Level returns the priority, within its range.
func (s Share) Level() int { return min(max(cmp.Or(s.Priority, Default), Urgent), Lowest) }

// Parts returns the weight, within its range.
func (s Share) Parts() int { return max(s.Weight, 1) }

// Options are all that steers a call.
type Options struct {
	Share
	// Affinity is the key whose worker is preferred, and Version the only one that may serve.
	Affinity, Version string
}

// Check returns what is wrong with the options, or nil.
func (o Options) Check() error {
	if o.Priority < 0 || o.Priority > Lowest {
		return fmt.Errorf("the priority is %d; want %d, which goes first, to %d", o.Priority, Urgent, Lowest)
	}
	if o.Weight < 0 || o.Weight > limit.Weight {
		return fmt.Errorf("the weight is %d; want 1 to %d", o.Weight, limit.Weight)
	}
	return cmp.Or(checkKey("tenant", o.Tenant), checkKey("affinity key", o.Affinity), checkKey("version", o.Version))
}

func checkKey(what, key string) error {
	if len(key) > limit.SteeringKey || !utf8.ValidString(key) || strings.ContainsFunc(key, unicode.IsControl) {
		return fmt.Errorf("the %s %.40q is not text of at most %d bytes, with no control character", what, key, limit.SteeringKey)
	}
	return nil
}
