package builtin

import (
	"fmt"
	"slices"
	"time"

	"github.com/actionmesh/actionmesh/flow/internal/value"
)

// HoldsTimes reports whether t has a time or a duration in it, at any depth.
func (t *Type) HoldsTimes() bool { return t.holds(Time, Duration) }

// ReadTimes returns v with a time or a duration wherever t declares one, since
// they travel as strings or numbers. It checks nothing else.
func (t *Type) ReadTimes(v value.Value) (_ value.Value, err error) {
	list, isList := v.(*value.List)
	record, isRecord := v.(*value.Record)
	switch {
	case v == nil:
	case t.Kind == Duration:
		return readTime(v, value.ParseDuration, value.Duration, "a duration, such as 1m30s")
	case t.Kind == Time:
		return readTime(v, value.ParseTime, value.Time, "a time, such as 2024-01-31T12:00:00Z")
	case t.Item != nil && isList:
		items := slices.Clone(list.Items)
		for i := 0; err == nil && i < len(items); i++ {
			items[i], err = t.Item.ReadTimes(items[i])
		}
		return value.NewList(items...), err
	case t.Struct != nil && isRecord:
		return t.Struct.readTimes(record)
	}
	return v, nil
}

func (s *Struct) readTimes(from *value.Record) (value.Value, error) {
	record := new(value.Record)
	record.Merge(from)
	for _, field := range s.Fields {
		if v, err := field.Type.ReadTimes(from.Get(field.Name)); err != nil {
			return nil, fmt.Errorf("field %q: %w", field.Name, err)
		} else if v != nil {
			record.Set(field.Name, v)
		}
	}
	return record, nil
}

func readTime[T time.Duration | time.Time](v value.Value, parse func(string) (T, bool), ofNumber func(value.Value) T, want string) (value.Value, error) {
	switch v.(type) {
	case T:
		return v, nil
	case int64, float64:
		return ofNumber(v), nil
	case string, value.Bytes:
		if parsed, ok := parse(value.Text(v)); ok {
			return parsed, nil
		}
	}
	return nil, fmt.Errorf("%.80q is not %s", value.Text(v), want)
}
