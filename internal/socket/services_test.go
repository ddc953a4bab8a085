package socket

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/actionmesh/actionmesh/internal/testkit/check"
)

// An SDK of one release talks to the gateway of a later one, so these names may only grow.
func TestTheServicesArePinned(t *testing.T) {
	lines := slices.Collect(maps.Keys(services))
	for name, message := range map[string]any{
		"hello": Info{}, "start from an SDK": callOptions{}, "start from the engine": handlerOptions{},
		"__schema__": schemaRequest{}, "__status__ request": callID{}, "__status__ response": callStatus{},
		"__calls__ request": listRequest{}, "__signal__": signalRequest{}, "__steps__": stepList{},
		"__serve__ request": workerRequest{}, "__serve__ response": workerResponse{}, "__workspace__": fileRequest{},
		"__step__ request": stepRequest{}, "__step__ end": stepEnd{}, "__step__ response": stepResponse{},
	} {
		lines = append(lines, membersOf(name+": ", reflect.TypeOf(message))...)
	}
	slices.Sort(lines)
	check.Golden(t, "testdata/services.txt", strings.Join(lines, "\n")+"\n")
}

// membersOf returns a line for each member that a value of the type has in JSON.
func membersOf(path string, typ reflect.Type) (lines []string) {
	switch {
	case typ == reflect.TypeFor[time.Time]():
		return []string{path + " time"}
	case reflect.PointerTo(typ).Implements(reflect.TypeFor[json.Marshaler]()):
		return []string{path + " json"}
	case typ.Kind() == reflect.Pointer:
		return membersOf(path, typ.Elem())
	case typ.Kind() == reflect.Slice:
		return membersOf(path+"[]", typ.Elem())
	case typ.Kind() != reflect.Struct:
		return []string{fmt.Sprint(path, " ", typ.Kind())}
	}
	for field := range typ.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if field.Anonymous && name == "" {
			lines = append(lines, membersOf(path, field.Type)...)
		} else if field.IsExported() && name != "-" {
			lines = append(lines, membersOf(path+"."+cmp.Or(name, strings.ToLower(field.Name)), field.Type)...)
		}
	}
	return lines
}
