package console

import (
	"context"
	"net/http"
	"time"

	"github.com/actionmesh/actionmesh/gateway/internal/door"
	"github.com/actionmesh/actionmesh/internal/backstage/connection"
	"github.com/actionmesh/actionmesh/internal/history"
	"github.com/actionmesh/actionmesh/mesh"
)

const (
	// The charts of the whole mesh have more points than those of an action.
	totalPoints, actionPoints = 120, 30
	// recent is the time over which the present rates and percentiles are taken.
	recent = 3 * history.Step
	// storePatience keeps a view coming while one of its stores does not answer.
	storePatience = 4 * time.Second
)

// A series has each figure for every point of an hour, and then for the present.
type series struct {
	Waiting []float32 `json:"waiting"`
	Rate    []float32 `json:"rate"`
	Errors  []float32 `json:"errors"`
	P50     []float32 `json:"p50"`
	P99     []float32 `json:"p99"`
	// These count the calls of the hour.
	Calls      int64 `json:"calls"`
	Failed     int64 `json:"failed"`
	Cancelled  int64 `json:"cancelled"`
	Unrecorded int64 `json:"unrecorded"`
}

type figuresView struct {
	// Total is nil if no call has ended within the hour.
	Total   *series            `json:"total,omitempty"`
	Actions map[string]*series `json:"actions"`
	// Unknown says why there are no figures.
	Unknown string `json:"unknown,omitempty"`
}

func (c console) figures(w http.ResponseWriter, r *http.Request, caller *door.Caller) error {
	ctx, cancel := context.WithTimeout(r.Context(), storePatience)
	defer cancel()
	// Requests for actions that there are not have no action, and concern only operators.
	visible := func(action string) bool { return sees(caller)(action) && (action != "" || caller.IsOperator()) }
	var view figuresView
	total, err := c.chart(ctx, totalPoints, func(action string) (string, bool) { return "", visible(action) })
	if err == nil {
		view.Total = total[""]
		view.Actions, err = c.chart(ctx, actionPoints, func(action string) (string, bool) { return action, action != "" && visible(action) })
	}
	if err != nil {
		view = figuresView{Unknown: mesh.ErrorOf(err).Message}
	}
	door.WriteJSON(w, http.StatusOK, view)
	return nil
}

func (c console) chart(ctx context.Context, points int, group func(action string) (string, bool)) (map[string]*series, error) {
	store := connection.History(c.core.Conn)
	hour, err := store.Chart(ctx, points, history.Span/time.Duration(points), group)
	if err != nil {
		return nil, err
	}
	now, err := store.Chart(ctx, 1, recent, group)
	charts := map[string]*series{}
	for name, past := range hour {
		s := new(series)
		for _, p := range past {
			s.add(&p)
			s.Calls += p.Calls
			s.Failed += p.Failed
			s.Cancelled += p.Cancelled
			s.Unrecorded += p.Unrecorded
		}
		present := history.Point{Length: recent}
		if len(now[name]) > 0 {
			present = now[name][0]
		}
		s.add(&present)
		charts[name] = s
	}
	return charts, err
}

func (s *series) add(p *history.Point) {
	s.Waiting = append(s.Waiting, float32(p.MeanWaiting()))
	s.Rate = append(s.Rate, float32(p.PerSecond(p.Calls)))
	s.Errors = append(s.Errors, float32(p.PerSecond(p.Failed)))
	s.P50 = append(s.P50, float32(p.Quantile(0.5).Seconds()))
	s.P99 = append(s.P99, float32(p.Quantile(0.99).Seconds()))
}
