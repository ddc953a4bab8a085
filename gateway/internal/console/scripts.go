package console

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/actionmesh/actionmesh/internal/portjson"
)

// jsonToken finds the strings, words and numbers of JSON.
var jsonToken = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|true|false|null|-?\d[\d.eE+-]*`)

var (
	pythonWords = map[string]string{"true": "True", "false": "False", "null": "None"}
	longInteger = regexp.MustCompile(`^-?\d{16,}$`)
)

// members returns the arguments as the inside of a dict or an object.
func (s sample) members(write func(argument) string) string {
	var members []string
	for _, a := range s.arguments {
		members = append(members, jsonString(a.Name)+": "+write(a))
	}
	return strings.Join(members, ", ")
}

// headerOption puts the headers into format, unless there are none.
func (s sample) headerOption(format string) string {
	var members []string
	for _, header := range s.headers {
		members = append(members, jsonString(header[0])+": "+jsonString(header[1]))
	}
	return only(len(members) > 0, fmt.Sprintf(format, strings.Join(members, ", ")))
}

func only(condition bool, text string) string {
	if condition {
		return text
	}
	return ""
}

func (s sample) python() string {
	var readsFile, readsJSON bool
	inputs := s.members(func(a argument) string {
		if a.file == "" {
			return a.literals(a.pythonValue)
		}
		readsFile, readsJSON = true, readsJSON || a.isJSON()
		return a.pythonFile()
	})
	imports := only(readsJSON, "import json\n") + only(s.keyed, "import os\n") + only(readsFile, "from pathlib import Path\n")
	return fmt.Sprintf("%simport actionmesh as am\n\nwith am.blocking.connect(%s%s) as mesh:\n    print(mesh.%s(%q, {%s}%s))",
		imports, jsonString(s.gateway), only(s.keyed, `, credential=os.environ["KEY"]`), s.verb("call"), s.Name, inputs, s.headerOption(", headers={%s}"))
}

func (a argument) pythonValue(value gjson.Result) string {
	if a.kind == portjson.Bytes {
		return value.Raw + ".encode()"
	}
	return jsonToken.ReplaceAllStringFunc(value.Raw, func(token string) string {
		if token[0] == '"' {
			return jsonString(gjson.Parse(token).Str) // Python reads \/ and surrogates otherwise
		} else if word, isWord := pythonWords[token]; isWord {
			return word
		}
		return token
	})
}

func (a argument) pythonFile() string {
	path := "Path(" + jsonString(a.file) + ")"
	text := path + `.read_text("utf-8")`
	switch {
	case !a.isText() && a.Unary:
		return path + ".read_bytes()"
	case !a.isText():
		return "iter(lambda file=" + path + `.open("rb"): file.read(1 << 18), b"")`
	case a.isJSON() && a.Unary:
		return "json.loads(" + text + ")"
	case a.isJSON():
		return "map(json.loads, " + text + ".splitlines())"
	}
	return text + only(!a.Unary, ".splitlines()")
}

func (s sample) typeScript() string {
	readsFile := false
	inputs := s.members(func(a argument) string {
		if a.file == "" {
			return a.literals(a.typeScriptValue)
		}
		readsFile = true
		return a.typeScriptFile()
	})
	return fmt.Sprintf("%simport { connect } from \"actionmesh\";\n\nconst mesh = await connect(%s%s);\nconsole.log(await mesh.%s(%q, {%s}%s));\nawait mesh.close();",
		only(readsFile, "import fs from \"node:fs\";\n"), jsonString(s.gateway), only(s.keyed, ", { credential: process.env.KEY }"),
		s.verb("call"), s.Name, inputs, s.headerOption(", { headers: {%s} }"))
}

func (a argument) typeScriptValue(value gjson.Result) string {
	if a.kind == portjson.Bytes {
		return "new TextEncoder().encode(" + value.Raw + ")"
	}
	return jsonToken.ReplaceAllStringFunc(value.Raw, func(token string) string { return token + only(longInteger.MatchString(token), "n") })
}

func (a argument) typeScriptFile() string {
	name := jsonString(a.file)
	text := "fs.readFileSync(" + name + `, "utf8")`
	switch {
	case !a.isText() && a.Unary:
		return "fs.readFileSync(" + name + ")"
	case !a.isText():
		return "fs.createReadStream(" + name + ")"
	case a.isJSON() && a.Unary:
		return "JSON.parse(" + text + ")"
	case a.Unary:
		return text
	}
	return text + `.replace(/\r?\n$/, "").split(/\r?\n/)` + only(a.isJSON(), ".map((line) => JSON.parse(line))")
}
