package syntax

import (
	"log/slog"
	"maps"
	"slices"

	"github.com/actionmesh/actionmesh/flow/internal/stage"
	"github.com/actionmesh/actionmesh/internal/suggest"
	"github.com/actionmesh/actionmesh/mesh"
)

// pipeline returns a bare expression if no stage follows it.
func (p *parser) pipeline() Expr {
	source := p.expr()
	var stages []*Stage
	for {
		switch word := p.across(0).word; {
		case p.acceptAcross("|"):
		case (word == "then" || word == "where") && p.startsOperand(1):
		case stages == nil:
			return source
		default:
			return &Pipeline{source.At(), source, stages}
		}
		p.join()
		stages = append(stages, p.stage())
	}
}

func (p *parser) stage() *Stage {
	s := &Stage{Try: p.accept("try")}
	name := p.expectKind(nameToken, "a stage")
	s.Name, s.Definition = Name{name.Pos, name.word}, stage.Table[name.word]
	if s.Definition == nil {
		p.failf(name.Pos, "unknown stage %.40q%s", name.text, suggest.Nearest(name.text, slices.Collect(maps.Keys(stage.Table))))
	}
	p.stageArguments(s)
	for {
		switch at := p.across(0).Pos; {
		case p.is("parallel", "unordered") && !s.Definition.Is(stage.Stateless):
			p.failf(at, "%q cannot run in parallel: it does not treat each value on its own%s", s.Name.Text, p.loopHint())
		case p.is("into") && !s.Try:
			p.failf(at, `"into" takes the failures of a stage that has "try" before it`)
		case p.accept("parallel"):
			s.Parallel = p.parallel()
		case p.accept("unordered"):
			s.Unordered = true
		case p.accept("into"):
			s.Into = p.ref()
		default:
			return s
		}
	}
}

func (p *parser) loopHint() string {
	if p.header {
		return "; for a parallel loop, put the pipeline in parentheses"
	}
	return ""
}

func (p *parser) stageArguments(s *Stage) {
	switch syntax := s.Definition.Syntax; {
	case syntax == stage.Count:
		s.Count = p.count()
	case syntax == stage.Expr, syntax == stage.OptionalExpr && p.startsArgument(0):
		s.Arg = p.expr()
	case syntax == stage.Text, syntax == stage.Pattern, syntax == stage.OptionalText && p.has(0, stringToken):
		s.Literals.Text = p.text().Text
	case syntax == stage.Duration:
		s.Duration = *p.duration()
	case syntax == stage.Source:
		s.Arg = p.postfix()
	case syntax == stage.Order:
		if p.accept("by") {
			s.Arg = p.expr()
		}
		s.Descending = p.accept("desc")
	case syntax == stage.State:
		s.First = p.primary()
		p.expect("as")
		s.State = p.name()
		p.expect(",")
		p.join()
		s.Arg = p.expr()
	case syntax == stage.Log:
		s.Level = p.level(true)
		if p.startsArgument(0) {
			s.Arg = p.expr()
		}
	case syntax == stage.Logf:
		s.Level = p.level(true)
		s.Arg = p.format(&It{s.Pos})
	}
}

var levels = map[string]slog.Level{
	"debug": slog.LevelDebug, "info": slog.LevelInfo, "warning": slog.LevelWarn, "error": slog.LevelError, "critical": mesh.LevelCritical,
}

// level parses a log level if there is one. alone says that it needs no message.
func (p *parser) level(alone bool) slog.Level {
	next := p.peek(0)
	level, known := levels[next.word]
	followed := p.startsArgument(1)
	switch {
	case known && (followed || alone && !p.isAt(1, ".")):
		p.take()
	case next.kind == nameToken && p.has(1, stringToken) && !p.is("not", "then", "where"):
		p.failf(next.Pos, "unknown log level %.40q; the levels are debug, info, warning, error and critical", next.text)
	default:
		return slog.LevelInfo
	}
	return level
}

// format parses the rest of logf as a use of strformat.
func (p *parser) format(byDefault ...Expr) Expr {
	format, args := p.text(), byDefault
	if p.startsArgument(0) {
		args = separated(p, p.expr)
	}
	return &Apply{Name{format.Pos, "strformat"}, append([]Expr{literal(format)}, args...)}
}
