// Package timetext reads the durations and times that people type.
package timetext

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

var (
	days        = regexp.MustCompile(`^(\d{1,5})d(.*)$`)
	spaceByUnit = regexp.MustCompile(` *([a-z]+) *`)
)

// Duration reads one such as 90s, 1h30m or 30d, in which a day is 24 hours.
func Duration(text string) (time.Duration, error) {
	rest, whole := spaceByUnit.ReplaceAllString(strings.ToLower(strings.TrimSpace(text)), "$1"), 0
	if match := days.FindStringSubmatch(rest); match != nil {
		whole, _ = strconv.Atoi(match[1]) // they are digits
		rest = cmp.Or(match[2], "0")
	}
	duration, err := time.ParseDuration(rest)
	total := duration + time.Duration(whole)*24*time.Hour
	if err != nil || duration < 0 || total < 0 {
		return 0, fmt.Errorf("%.40q is not a duration such as 90s, 1h30m or 30d", text)
	}
	return total, nil
}

var (
	clockLayouts  = []string{"2006-01-02 15:04:05", "2006-01-02 15:04"}
	offsetLayouts = []string{"Z07:00", " Z07:00", "Z0700", " Z0700", "Z07"}
)

// Time reads a time with the year first. One that has no offset is in zone, and is an
// error if that is nil, or if the zone's clocks show it twice or never.
func Time(text string, zone *time.Location) (time.Time, error) {
	plain := strings.NewReplacer("UTC", "Z", "T", " ", "/", "-").Replace(strings.ToUpper(strings.TrimSpace(text)))
	for _, clock := range clockLayouts {
		for _, offset := range offsetLayouts {
			if t, err := time.Parse(clock+offset, plain); err == nil {
				return t, nil
			}
		}
	}
	for _, layout := range append(clockLayouts, time.DateOnly) {
		if reading, err := time.Parse(layout, plain); err == nil {
			return inZone(text, reading, zone)
		}
	}
	return time.Time{}, fmt.Errorf("%.40q is not a time such as 2027-03-31T14:00:00Z, with the year first", text)
}

func inZone(text string, reading time.Time, zone *time.Location) (time.Time, error) {
	if zone == nil {
		return time.Time{}, fmt.Errorf("the time %q needs an offset, such as Z or +02:00", text)
	}
	var found []time.Time
	for _, near := range []time.Duration{-24 * time.Hour, 24 * time.Hour} {
		_, offset := reading.Add(near).In(zone).Zone()
		t := reading.Add(-time.Duration(offset) * time.Second)
		if _, then := t.In(zone).Zone(); then == offset {
			found = append(found, t)
		}
	}
	if len(slices.CompactFunc(found, time.Time.Equal)) != 1 {
		return time.Time{}, fmt.Errorf("the clocks change around %q, so give it an offset, such as +02:00", text)
	}
	return found[0], nil
}

// Start returns the time that is given by a duration from now or by a time, or zero if
// both are empty.
func Start(after, at string, zone *time.Location) (time.Time, error) {
	switch {
	case after != "" && at != "":
		return time.Time{}, errors.New("a call starts either after a duration or at a time, and both are given")
	case after != "":
		delay, err := Duration(after)
		return time.Now().Add(delay), err
	case at != "":
		return Time(at, zone)
	}
	return time.Time{}, nil
}

// Since returns the time that is given by a duration before now, or by a time.
func Since(text string, zone *time.Location) (time.Time, error) {
	if ago, err := Duration(text); err == nil {
		return time.Now().Add(-ago), nil
	} else if !strings.ContainsAny(text, "-/:") {
		return time.Time{}, err
	}
	return Time(text, zone)
}
