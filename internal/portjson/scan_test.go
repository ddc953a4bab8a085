package portjson

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/mesh"
)

// awkward are the pieces of text that a scanner or an escaper could get wrong.
var awkward = []string{"a", `"`, `\`, ",", ":", "[", "]", "{", "}", " ", "\n", "<", "é", "😀", "\xff", "\xf0\x9f"}

func randomText(random *rand.Rand, pieces int) (text []byte) {
	for range pieces {
		text = append(text, awkward[random.IntN(len(awkward))]...)
	}
	return text
}

func randomValue(random *rand.Rand, depth int) any {
	array, object := []any{}, map[string]any{}
	for range random.IntN(depth + 1) {
		array = append(array, randomValue(random, depth-1))
		object[string(bytes.ToValidUTF8(randomText(random, 3), nil))] = array[len(array)-1]
	}
	return []any{nil, -1.5, string(randomText(random, random.IntN(5))), array, array, object, object}[random.IntN(7)]
}

// scanned decodes valid JSON with the scanner, down to numbers and literals.
func scanned(t *testing.T, text []byte) (value any) {
	switch text[0] {
	case '"':
		return string(Unquote(text))
	case '[':
		array := []any{}
		for item := range Items(text) {
			array = append(array, scanned(t, item))
		}
		return array
	case '{':
		object := map[string]any{}
		for name := range Members(text) {
			object[name] = scanned(t, Member(text, name))
		}
		return object
	}
	check.OK(t, json.Unmarshal(text, &value))
	return value
}

func TestTheScannerAgreesWithTheDecoder(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 500 {
		text, err := json.MarshalIndent(randomValue(random, 4), "", "\t")
		check.OK(t, err)
		var want any
		check.OK(t, json.Unmarshal(text, &want))
		check.Equal(t, scanned(t, text), want)
	}
	check.Equal(t, Count([]byte(`{"a,[":[1,2,"\",:"]}`)), 6)
}

func TestALargeValueIsWrittenAsASmallOneIs(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for range 20 {
		data := randomText(random, 2*pieceBytes+random.IntN(9))
		quoted, err := Value(mesh.Chunk{Type: mesh.TypeText, Data: data})
		check.OK(t, err)
		for _, chunk := range []mesh.Chunk{{Type: mesh.TypeText, Data: data}, {Type: mesh.TypeBytes, Data: data}, {Type: mesh.TypeJSON, Data: quoted}} {
			want, err := Value(chunk)
			check.OK(t, err)
			write, err := WriterOf(chunk)
			check.OK(t, err)
			var got bytes.Buffer
			check.OK(t, write(&got))
			check.True(t, bytes.Equal(got.Bytes(), want), "a value of %s differs", chunk.Type)
		}
		var got bytes.Buffer
		check.OK(t, WriteString(&got, slices.Collect(slices.Chunk(data, 1+random.IntN(50)))...))
		check.True(t, bytes.Equal(got.Bytes(), quoted), "a text in pieces differs")
	}
}

func TestAnArrayThatIsCutGivesNoValues(t *testing.T) {
	_, err := Chunks(mesh.Port{Type: mesh.TypeJSON}, []byte("[1,2"))
	check.Contains(t, fmt.Sprint(err), "not valid JSON")
}
