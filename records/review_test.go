package records_test

import (
	"context"
	"path/filepath"
	"strings"
	"testing"

	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/records"
)

func TestAQuestionKeepsItsKeyUntilItHasAnOutcome(t *testing.T) {
	b := newBench(t, 1, "- {name: a, kind: hitl, granularity: file, timeout: 1ns, hitl: {instructions: Look}, context_scope: {observe: [source.n]}}")
	refused(t, b.try(), "Config.Ask")

	var asked []records.Question
	ctx, stop := context.WithCancel(check.Context(t))
	defer stop()
	b.config.Ask = func(asking context.Context, q records.Question) (records.Review, error) {
		if err := asking.Err(); err != nil {
			return records.Review{}, err
		}
		asked = append(asked, q)
		switch len(asked) {
		case 1:
			stop()
			return records.Review{}, context.Canceled
		case 2:
			return records.Review{}, mesh.Errorf(mesh.DeadlineExceeded, "nobody came")
		}
		return records.Review{Comment: "no"}, nil
	}
	_, err := b.load().Run(ctx, b.registry, b.config)
	refused(t, err, "the run stopped in a")
	check.Equal(t, b.run().notes("a"), "1:failed:tool_error")
	b.retry(records.Selection{})
	check.Equal(t, b.run().column("a", "content.a.[hitl_status,user_comment]"), `["rejected","no"]`)
	check.Equal(t, b.summary.Actions[0].Reused, 1)
	b.config.Fresh = true
	b.run()

	check.Equal(t, len(asked), 4)
	check.Equal(t, []string{asked[0].Instructions, string(asked[0].Record)}, []string{"Look", `{"source":{"n":0}}`})
	check.Equal(t, []bool{asked[1].Key == asked[0].Key, asked[2].Key == asked[1].Key, asked[3].Key == asked[2].Key}, []bool{true, false, false})
}

func TestTheExampleOfTheManual(t *testing.T) {
	b := newBench(t, 0, "", new(chatModel).answering(func(contents []string) string {
		return map[bool]string{true: `{"mood":"unhappy"}`, false: `{"mood":"happy"}`}[strings.Contains(contents[0], "gave 1 stars")]
	}))
	dir := filepath.Join(check.Root(), "examples", "records")
	w, err := records.Load(filepath.Join(dir, "moods.yml"))
	check.OK(t, err)
	b.config.Input = filepath.Join(dir, "reviews.csv")
	b.config.Ask = func(context.Context, records.Question) (records.Review, error) {
		return records.Review{Approved: true}, nil
	}
	_, err = w.WithModel("m").Run(check.Context(t), b.registry, b.config)
	check.OK(t, err)
	check.Equal(t, b.column("check", "content.[mood.mood,check.hitl_status]"), `["happy"] ["unhappy","approved"] ["happy"] ["happy"]`)
}
