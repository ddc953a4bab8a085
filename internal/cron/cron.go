// Package cron says when a schedule ticks, in a time zone and through its changes.
package cron

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	_ "time/tzdata" // every process that makes ticks must know the zone

	"github.com/robfig/cron/v3"
)

const everyHour = 1<<24 - 1

var parser = cron.NewParser(cron.SecondOptional | cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow | cron.Descriptor)

// A Spec is a cron expression in a zone.
type Spec struct {
	schedule cron.Schedule
	zone     *time.Location
	// byClock says that it names hours of the day, which a change of the clocks can skip or repeat.
	byClock bool
}

// Parse reads five fields, or six with the seconds first, or a word such as "@daily" or
// "@every 90s". zone is a name such as "Europe/Paris", or "" for UTC.
func Parse(expression, zone string) (*Spec, error) {
	location, err := time.LoadLocation(zone)
	if err != nil || zone == "Local" {
		return nil, fmt.Errorf("%.80q is not a time zone such as Europe/Paris or UTC", zone)
	}
	schedule, err := parse(strings.ToLower(strings.TrimSpace(expression)))
	if err != nil {
		return nil, fmt.Errorf("%.80q is not a cron expression: %w", expression, err)
	}
	s := &Spec{schedule: schedule, zone: location}
	if fields, ok := schedule.(*cron.SpecSchedule); ok {
		s.byClock = fields.Hour&everyHour != everyHour
	}
	if s.Next(time.Now()).IsZero() {
		return nil, fmt.Errorf("%.80q has no tick in the next five years", expression)
	}
	return s, nil
}

func parse(expression string) (cron.Schedule, error) {
	if interval, ok := strings.CutPrefix(expression, "@every "); ok {
		every, err := time.ParseDuration(strings.TrimSpace(interval))
		if err == nil && (every < time.Second || every%time.Second != 0) {
			err = errors.New("the interval must be whole seconds")
		}
		return cron.Every(every), err
	}
	if strings.Contains(expression, "tz=") {
		return nil, errors.New("the zone is given by itself")
	}
	fields := strings.Fields(expression)
	// The parser takes such a field, and then tries each second of five years for a tick.
	if slices.ContainsFunc(fields, func(field string) bool { return strings.Trim(field, ",") == "" }) {
		return nil, errors.New("a field has only commas")
	}
	if len(fields) >= 5 {
		fields[len(fields)-1] = sundayAsZero(fields[len(fields)-1])
	}
	return parser.Parse(strings.Join(fields, " "))
}

// sundayAsZero rewrites the day 7, which crontabs allow and the parser does not.
func sundayAsZero(days string) string {
	items := strings.Split(days, ",")
	for i, item := range items {
		if item == "7" {
			items[i] = "0"
		} else if from, ok := strings.CutSuffix(item, "-7"); ok {
			items[i] = from + "-6,0"
		}
	}
	return strings.Join(items, ",")
}

// Next returns the first tick after a time, or zero.
//
// A time of day that the clocks skip ticks when they jump, and one that they repeat
// ticks the first time. A spec for every hour goes by the time that really passes.
func (s *Spec) Next(after time.Time) time.Time {
	if !s.byClock {
		return s.schedule.Next(after.In(s.zone))
	}
	for reading := s.reading(after); ; {
		if reading = s.schedule.Next(reading); reading.IsZero() {
			return reading
		}
		if tick := s.firstShown(reading); tick.After(after) {
			return tick
		}
	}
}

// reading returns what the zone's clocks show at t, as a time in UTC.
func (s *Spec) reading(t time.Time) time.Time {
	_, offset := t.In(s.zone).Zone()
	return t.UTC().Add(time.Duration(offset) * time.Second)
}

// firstShown returns when the zone's clocks first show reading, or jump past it.
func (s *Spec) firstShown(reading time.Time) time.Time {
	for from := reading.Add(-24 * time.Hour).In(s.zone); ; {
		shown := from.Add(max(reading.Sub(s.reading(from)), 0))
		_, change := from.ZoneBounds()
		if !change.IsZero() && !change.After(from) {
			// Past a zone's listed changes, Go ends a leap year's last period a day early.
			change = from.Add(time.Hour)
		}
		if change.IsZero() || shown.Before(change) {
			return shown
		}
		from = change
	}
}
