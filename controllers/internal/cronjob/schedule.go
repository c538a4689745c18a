package cronjob

import (
	"errors"
	"strings"
	"time"
	_ "time/tzdata" // Time zones must work on a machine without a zone database.

	"github.com/robfig/cron/v3"
	batchv1 "k8s.io/api/batch/v1"
)

// tooManyMissed is the number of missed starts above which a warning is recorded.
const tooManyMissed = 100

// schedule reads a cron expression in a time zone.
type schedule struct {
	cron cron.Schedule
	zone *time.Location
}

// parse parses a CronJob's schedule. Without a time zone it uses UTC.
func parse(spec batchv1.CronJobSpec) (s schedule, err error) {
	s.zone = time.UTC
	if spec.TimeZone != nil {
		if s.zone, err = time.LoadLocation(*spec.TimeZone); err != nil {
			return s, err
		}
	}
	if strings.Contains(spec.Schedule, "TZ=") && !strings.Contains(spec.Schedule, " ") {
		// The library would panic.
		return s, errors.New("it holds only a time zone")
	}
	s.cron, err = cron.ParseStandard(spec.Schedule)
	return s, err
}

// next is the first start after t, or zero if there is none.
func (s schedule) next(t time.Time) time.Time { return s.cron.Next(t.In(s.zone)) }

// latest returns the last scheduled time after since and up to now, or zero.
//
// It walks forward for at most tooManyMissed steps. After that it searches backward from now, in windows that double.
// For an hourly schedule last run a year ago, that is 101 steps and at most 7 windows, instead of 8,760 steps.
func (s schedule) latest(since, now time.Time) (last time.Time, tooMany bool) {
	starts := 0
	for at := s.next(since); !at.IsZero() && !at.After(now); at = s.next(at) {
		last, starts = at, starts+1
		if starts > tooManyMissed {
			break
		}
	}
	if starts <= tooManyMissed {
		return last, false
	}
	if every, ok := s.cron.(cron.ConstantDelaySchedule); ok {
		return last.Add(now.Sub(last).Truncate(every.Delay)), true
	}
	from := last
	for window := time.Minute; now.Add(-window).After(last); window *= 2 {
		if at := s.next(now.Add(-window)); !at.IsZero() && !at.After(now) {
			from = at
			break
		}
	}
	for at := from; !at.IsZero() && !at.After(now); at = s.next(at) {
		last = at
	}
	return last, true
}
