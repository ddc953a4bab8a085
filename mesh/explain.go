package mesh

import (
	"math/big"
	"regexp"
	"strconv"
	"strings"
)

var (
	validatorStep = regexp.MustCompile(`^validating (\S+): `)
	fieldStep     = regexp.MustCompile(`^/(?:properties/([^/]+)|(items|prefixItems/\d+)|(additionalProperties))$`)
	// failedChoice skips to why a value is not the first choice, other than null, of an anyOf.
	failedChoice = regexp.MustCompile(`^anyOf: did not validate against any of .*:\n(?:.*want "null"\n)?(.*)`)
	numericBound = regexp.MustCompile(`^(\w+): (\S+) is [a-z ]+ (\S+)$`)
)

var boundWords = map[string]string{
	"minimum": "at least", "maximum": "at most", "exclusiveMinimum": "more than", "exclusiveMaximum": "less than", "multipleOf": "a multiple of",
}

var rewordings = []struct {
	from *regexp.Regexp
	to   string
}{
	{regexp.MustCompile(`(?s)^type: .* has type "(\w+)", want "(\w+)"$`), "must be of the type $2, not $1"},
	{regexp.MustCompile(`(?s)^type: .* has type "(\w+)", want one of "(.*)"$`), "must have one of the types $2, not $1"},
	{regexp.MustCompile(`(?s)^enum: (.*) does not equal any of: (.*)$`), "must be one of $2, not $1"},
	{regexp.MustCompile(`(?s)^const: (.*) does not equal (.*)$`), "must be $2, not $1"},
	{regexp.MustCompile(`^minLength: .* contains (\d+) Unicode code points, fewer than (\d+)$`), "must have at least $2 characters, not $1"},
	{regexp.MustCompile(`^maxLength: .* contains (\d+) Unicode code points, more than (\d+)$`), "must have at most $2 characters, not $1"},
	{regexp.MustCompile(`^pattern: (.*) does not match regular expression (.*)$`), "must match the pattern $2, which $1 does not"},
	{regexp.MustCompile(`^minItems: array length (\d+) is less than (\d+)$`), "must have at least $2 items, not $1"},
	{regexp.MustCompile(`^maxItems: array length (\d+) is greater than (\d+)$`), "must have at most $2 items, not $1"},
	{regexp.MustCompile(`^required: missing properties: \[(.*)\]$`), "lacks the required $1"},
	{regexp.MustCompile(`^unexpected additional properties \[(.*)\]$`), "has no field $1"},
}

// explain rewrites the validator's error as the path of a field and a plain rule.
func explain(err error) string {
	text, location, path := err.Error(), "", ""
	for {
		if step := validatorStep.FindStringSubmatch(text); step != nil {
			path += fieldOf(strings.TrimPrefix(step[1], location))
			text, location = text[len(step[0]):], step[1]
		} else if choice := failedChoice.FindStringSubmatch(text); choice != nil {
			text = choice[1]
		} else {
			break
		}
	}
	text = shorten(reword(text), 400)
	if path == "" {
		return text
	}
	return `field "` + strings.TrimPrefix(path, ".") + `": ` + text
}

// fieldOf returns what a step within a schema adds to the path. A reference adds nothing.
func fieldOf(step string) string {
	switch match := fieldStep.FindStringSubmatch(step); {
	case match == nil:
		return ""
	case match[1] != "":
		return "." + match[1]
	case match[2] != "":
		return "[]"
	}
	return ".*"
}

func reword(text string) string {
	if bound := numericBound.FindStringSubmatch(text); bound != nil && boundWords[bound[1]] != "" {
		return "must be " + boundWords[bound[1]] + " " + decimal(bound[3]) + ", not " + decimal(bound[2])
	}
	for _, r := range rewordings {
		if r.from.MatchString(text) {
			return r.from.ReplaceAllString(text, r.to)
		}
	}
	return text
}

// decimal writes the validator's 11/1 and 10.000000 as 11 and 10.
func decimal(number string) string {
	ratio, ok := new(big.Rat).SetString(number)
	if !ok {
		return number
	}
	value, _ := ratio.Float64()
	return strconv.FormatFloat(value, 'f', -1, 64)
}
