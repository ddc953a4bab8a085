package faults

import (
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/actionmesh/actionmesh/dispatcher"
	"github.com/actionmesh/actionmesh/internal/ledger"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/internal/testkit/process"
	"github.com/actionmesh/actionmesh/transport"
)

func TestPagesHaveEveryCallWithAndWithoutDiscoveryAndThroughARestart(t *testing.T) {
	t.Parallel()
	ctx, c := check.Context(t), process.StartCluster(t, 1, "")
	d := caller(t, c.URL(), transport.Config{})
	var want []string
	submitAndList := func() {
		t.Helper()
		for range 4 {
			id, err := dispatcher.Submit(ctx, d, length, nil, dispatcher.SubmitOptions{})
			check.OK(t, err)
			want = slices.Insert(want, 0, id)
		}
		var got []string
		for filter, more := (dispatcher.ListFilter{Limit: 3}), true; more; more = filter.After != "" {
			page, err := d.List(ctx, filter)
			check.OK(t, err)
			for _, status := range page {
				got = append(got, status.ID)
			}
			filter.After = filter.Next(page)
		}
		check.Equal(t, got, want)
	}
	discoveryHasAll := func() bool {
		answer, err := ledger.PageAction.Invoke(ctx, d, ledger.Request{Store: "am_job_main", Query: ledger.Query{Limit: 100}})
		return err == nil && len(answer.Page.Sequences) == len(want)
	}
	submitAndList()
	discovery := process.Start(t, "discovery", "-s", c.URL())
	discovery.Await("is ready")
	submitAndList()
	check.Eventually(t, "discovery has the calls", discoveryHasAll)
	c.Restart(0)
	submitAndList()
	check.Eventually(t, "discovery has the calls again", discoveryHasAll)
}

// BenchmarkList stores finished calls of 100 owners, with three records each.
func BenchmarkList(b *testing.B) {
	for _, calls := range []int{5_000, 500_000} {
		b.Run(fmt.Sprint(calls), func(b *testing.B) {
			ctx, c := b.Context(), process.StartCluster(b, 1, "")
			d, js := caller(b, c.URL(), transport.Config{}), c.JetStream()
			_, err := dispatcher.Submit(ctx, d, length, nil, dispatcher.SubmitOptions{})
			check.OK(b, err)
			for n := range 3 * calls {
				label := fmt.Sprintf(`{"format":1,"number":%d,"writer":"w","call":{"action":"length","state":%q,"submitted":1,"owner":"owner%d","max_attempts":3}}`,
					n%3, []string{"waiting", "running", "succeeded"}[n%3], n/3%100)
				msg := &nats.Msg{Subject: fmt.Sprintf("am.job.main.log.%032x", n/3), Header: nats.Header{"Am-Record": {label}}}
				if n%1000 == 999 {
					_, err = js.PublishMsg(ctx, msg)
				} else {
					err = js.Conn().PublishMsg(msg)
				}
				check.OK(b, err)
			}
			list := func(b *testing.B, filter dispatcher.ListFilter, want int) {
				if page, err := d.List(ctx, filter); err != nil || len(page) != want {
					b.Errorf("%d calls: %v", len(page), err)
				}
			}
			discovery := process.Start(b, "discovery", "-s", c.URL())
			discovery.Await("is ready")
			began := time.Now()
			list(b, dispatcher.ListFilter{}, 100)
			built := time.Since(began)
			for _, page := range []struct {
				name     string
				filter   dispatcher.ListFilter
				want, at int
			}{
				{"first", dispatcher.ListFilter{}, 100, 1},
				{"deep", dispatcher.ListFilter{After: "1000"}, 100, 1},
				{"owner", dispatcher.ListFilter{Owner: "owner7", State: dispatcher.Succeeded, Limit: 50}, 50, 1},
				{"none", dispatcher.ListFilter{Owner: "stranger"}, 0, 1},
				{"32 of none", dispatcher.ListFilter{Owner: "stranger"}, 0, 32},
			} {
				b.Run(page.name, func(b *testing.B) {
					for b.Loop() {
						var lists sync.WaitGroup
						for range page.at {
							lists.Go(func() { list(b, page.filter, page.want) })
						}
						lists.Wait()
					}
					b.ReportMetric(built.Seconds(), "s-to-build")
					b.ReportMetric(float64(discovery.PeakMiB()), "MiB-discovery")
				})
			}
		})
	}
}
