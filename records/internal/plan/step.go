package plan

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/actionmesh/actionmesh/internal/suggest"
	"github.com/actionmesh/actionmesh/records/internal/guard"
	"github.com/actionmesh/actionmesh/records/internal/object"
	"github.com/actionmesh/actionmesh/records/internal/scope"
)

// A Step is one action of a workflow.
type Step struct {
	// Impl is the name of the tool or the model.
	Name, Impl string
	// ImplAt is the file, line and column of Impl.
	ImplAt string
	// Model or Review is set for a step that is not a tool.
	Model  *Model
	Review *Review
	// ByFile says that the granularity is file.
	ByFile                  bool
	Dependencies, Ancestors []string
	Scope                   *scope.Scope
	// Seed is the JSON of the seed namespace, if there is one, and KeptSeed the
	// part of it that is passed through to the output.
	Seed, KeptSeed string
	Guard          *Guard  // or nil
	Schema         *Schema // or nil
	Attempts       int
	// Raise says that running out of attempts fails the whole action.
	Raise   bool
	Timeout time.Duration
	// FileLimit, if set, is how many files go on, and RecordLimit how many records of each.
	FileLimit, RecordLimit int
	// FailsOnEmpty says that a record tool must return a row.
	FailsOnEmpty bool
}

// A Guard decides whether the tool runs for a record.
type Guard struct {
	*guard.Condition
	// OnFalse is Filter, Skip or Warn.
	OnFalse     string
	PassOnError bool
}

// What a guard does with a record that fails it.
const (
	Filter = "filter"
	Skip   = "skip"
	Warn   = "warn"
)

// WithSeed returns a record's namespaces with the step's seed among them.
func (s *Step) WithSeed(content object.Object) object.Object {
	if s.Seed == "" {
		return content
	}
	return content.With(Seed, s.Seed)
}

// A draft is a step whose keys are still being read.
type draft struct {
	*Step
	node           *yaml.Node
	keys, defaults mapping
	// versionOf is the name that the step shares with its other versions, and
	// variables tell its prompt which one it is.
	versionOf          string
	variables          object.Object
	disabled, finished bool
}

var (
	validName = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_-]{0,127}$`)
	reserved  = []string{Source, Seed, "version", "workflow", "prompt", "schema", "action", "context_scope"}
	stepKeys  = []string{"name", "intent", "description", "kind", "impl", "granularity", "dependencies", "context_scope", "guard", "schema", "retry", "timeout", "record_limit", "on_empty",
		"file_limit", "is_operational", "versions", "version_consumption", "hitl", "chunk_config", "chunk_size", "chunk_overlap"}
	// modelKeys mean nothing to other steps, and existing workflows have them there anyway.
	modelKeys = []string{"model_vendor", "model_name", "api_key", "json_mode", "run_mode", "prompt", "prompt_debug", "reprompt", "few_shot", "temperature", "max_tokens",
		"base_url", "top_p", "stop", "output_field", "strict_schema", "on_schema_mismatch"}
	// unsupportedKeys would change the result, so they cannot be ignored.
	unsupportedKeys = []string{"expect", "where_clause", "primary_dependency", "reduce_key"}
)

func (l *loader) draft(node *yaml.Node, defaults mapping) *draft {
	d := &draft{Step: &Step{}, node: node, keys: l.mapping(node, "an action"), defaults: defaults}
	d.Name = l.text(d.keys["name"])
	switch at := cmp.Or(d.keys["name"], node); {
	case !validName.MatchString(d.Name):
		l.failf(at, "an action needs a name of letters, digits, _ and -, not %q", d.Name)
		return nil
	case slices.Contains(reserved, strings.ToLower(d.Name)):
		l.failf(at, "the name %q is reserved", d.Name)
	}
	d.disabled = !l.flag(inherited(defaults, d.keys)["is_operational"], true)
	return d
}

// inherited returns the step's own keys over those of the defaults.
func inherited(defaults, own mapping) mapping {
	merged := maps.Clone(defaults)
	maps.Copy(merged, own)
	return merged
}

func (l *loader) finish(d *draft) {
	if slices.ContainsFunc(l.Steps, func(s *Step) bool { return strings.EqualFold(s.Name, d.Name) }) {
		l.failf(d.keys["name"], "two actions are named %q", d.Name)
	}
	keys := inherited(d.defaults, d.keys)
	if !l.readKind(d, keys) {
		return
	}
	l.refuseKeys(d, keys)
	l.readKeys(d, keys)
}

func (l *loader) refuseKeys(d *draft, keys mapping) {
	l.refuseUnknown(d.keys, slices.Concat(stepKeys, modelKeys, unsupportedKeys)...)
	for _, key := range unsupportedKeys {
		if keys[key] != nil {
			l.failf(keys[key], "%s is not supported", key)
		}
	}
	for _, key := range []string{"observe", "drops"} {
		if d.defaults[key] != nil {
			l.failf(d.defaults[key], "%s belongs under context_scope, as observe or drop", key)
		}
	}
	for _, key := range []string{"versions", "version_consumption"} {
		if d.defaults[key] != nil {
			l.failf(d.defaults[key], "%s belongs to one action, and not under defaults", key)
		}
	}
}

func (l *loader) readKeys(d *draft, keys mapping) {
	if d.Timeout = scalar(l, keys["timeout"], time.Duration(0), "a duration such as 30s"); d.Timeout < 0 {
		l.failf(keys["timeout"], "timeout cannot be negative")
	}
	d.FileLimit, d.RecordLimit = l.limit(keys, "file_limit"), l.limit(keys, "record_limit")
	d.FailsOnEmpty = l.choice(keys, "on_empty", "warn", "skip", "error") == "error"
	l.scope(d)
	l.guard(d, keys["guard"])
	l.retry(d, keys["retry"])
	if d.Review == nil {
		d.Schema = l.schema(keys["schema"])
	} else {
		d.Timeout = 0 // one that is meant for tools would be far too short for a person
	}
	if len(d.Dependencies) == 0 {
		l.chunking(d)
	}
}

func (l *loader) limit(keys mapping, key string) int {
	if keys[key] == nil {
		return 0
	}
	limit := scalar(l, keys[key], 1, "a whole number")
	if limit < 1 {
		l.failf(keys[key], "%s is at least 1", key)
	}
	return limit
}

func (l *loader) placeOf(node *yaml.Node) string {
	return fmt.Sprintf("%s:%d:%d", l.Path, node.Line, node.Column)
}

// readKind reads the keys of the step's kind, and reports whether it has one.
func (l *loader) readKind(d *draft, keys mapping) bool {
	kind := strings.ToLower(l.text(keys["kind"]))
	switch {
	case kind == "llm" || kind == "" && keys["impl"] == nil:
		return l.model(d, keys)
	case kind == "hitl":
		l.review(d, keys)
		return true
	case kind != "tool" && kind != "":
		l.failf(keys["kind"], "%s has the kind %q, which is not tool, llm or hitl", d.Name, kind)
		return false
	case keys["impl"] == nil:
		l.failf(d.node, "%s needs an impl: the name of a tool or of another action on the mesh", d.Name)
		return false
	}
	d.Impl, d.ImplAt = l.text(keys["impl"]), l.placeOf(keys["impl"])
	if d.ByFile = l.choice(keys, "granularity", "record", "file") == "file"; d.ByFile && len(d.Dependencies) == 0 {
		l.failf(keys["granularity"], "%s has the granularity file, and so needs a dependency", d.Name)
	}
	return true
}

// namespaces returns those that the step can read.
func (s *Step) namespaces() []string {
	names := append([]string{Source}, s.Ancestors...)
	if s.Seed != "" {
		names = append(names, Seed)
	}
	return names
}

func (l *loader) checkNamespace(d *draft, at *yaml.Node, name string) {
	if known := d.namespaces(); !slices.Contains(known, name) {
		l.failf(at, "%s cannot read %q, which is not among the namespaces before it (%s)%s",
			d.Name, name, strings.Join(known, ", "), suggest.Nearest(name, known))
	}
}

func (l *loader) guard(d *draft, node *yaml.Node) {
	if node == nil {
		return
	}
	keys := mapping{"condition": node}
	if node.Kind != yaml.ScalarNode {
		keys = l.mapping(node, "guard")
	}
	l.refuseUnknown(keys, "condition", "on_false", "passthrough_on_error")
	at := cmp.Or(keys["condition"], node)
	condition, err := guard.Parse(l.text(keys["condition"]))
	if err != nil {
		l.failf(at, "%v", err)
		return
	}
	for _, name := range condition.Namespaces {
		l.checkNamespace(d, at, name)
	}
	d.Guard = &Guard{condition, l.choice(keys, "on_false", Filter, Skip, Warn), l.flag(keys["passthrough_on_error"], true)}
}

func (l *loader) retry(d *draft, node *yaml.Node) {
	keys := l.mapping(node, "retry")
	l.refuseUnknown(keys, "enabled", "max_attempts", "on_exhausted")
	d.Attempts, d.Raise = l.attempts(keys, 3)
	if !l.flag(keys["enabled"], true) {
		d.Attempts = 1
	}
}

// attempts reads the keys that retry and reprompt share.
func (l *loader) attempts(keys mapping, usual int) (attempts int, raise bool) {
	if attempts = scalar(l, keys["max_attempts"], usual, "a whole number"); attempts < 1 || attempts > 10 {
		l.failf(keys["max_attempts"], "max_attempts is from 1 to 10, not %d", attempts)
	}
	return attempts, l.choice(keys, "on_exhausted", "return_last", "raise") == "raise"
}
