package jsontype_test

import (
	"encoding/json"
	"fmt"
	"math/big"
	"math/rand/v2"
	"net/netip"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/actionmesh/actionmesh/internal/jsoncheck"
	"github.com/actionmesh/actionmesh/internal/jsontype"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
)

type (
	Tree struct {
		Name string  `json:"name"`
		Kids []Tree  `json:"kids,omitempty"`
		Next *Tree   `json:"next"`
		Wood *Forest `json:"wood,omitempty"`
	}
	Forest map[string][]Tree
	Base   struct {
		A int8 `json:"a"`
		B string
	}
	Rival struct {
		A bool `json:"a"`
		C uint16
	}
	hidden  struct{ H int }
	Overlay struct {
		*Base
		Rival
		hidden
		B float32 `json:"B,string"`
	}
	// Upper writes itself, through its pointer.
	Upper struct{ Text string }
)

func (u *Upper) MarshalText() ([]byte, error) { return []byte(u.Text), nil }

func (u *Upper) UnmarshalText(text []byte) error {
	u.Text = string(text)
	return nil
}

var (
	scalars = []any{false, "", 0, int8(0), int16(0), int32(0), int64(0), uint(0), uint8(0), uint32(0), uint64(0), float32(0), 0.0}
	// opaque are the types whose schemas cannot say all that their methods refuse.
	opaque = []any{time.Time{}, netip.Addr{}, big.Int{}, Upper{}, []byte{}}
	named  = []any{Tree{}, Overlay{}, Forest{}, json.RawMessage{}, json.Number(""), time.Duration(0)}
	tags   = []string{"", "", "a", "b", "B", "a,omitempty", "c,omitzero", ",string", "d,string,omitempty", "-", "-,", "é k", `x\\y`}
)

type generator struct {
	*rand.Rand
	// isOpaque says that the type has one of the opaque ones, or bounds that its schema lacks.
	isOpaque bool
}

func pick[T any](g *generator, choices []T) T { return choices[g.IntN(len(choices))] }

func (g *generator) typeOf(depth int) reflect.Type {
	switch choice := g.IntN(14); {
	case choice == 0:
		return reflect.TypeOf(pick(g, named))
	case choice == 1:
		g.isOpaque = true
		return reflect.TypeOf(pick(g, opaque))
	case choice == 2:
		return reflect.TypeFor[any]()
	case choice < 6 || depth == 0:
		return reflect.TypeOf(pick(g, scalars))
	case choice == 6:
		return reflect.PointerTo(g.typeOf(depth - 1))
	case choice == 7:
		t := reflect.SliceOf(g.typeOf(depth - 1))
		g.isOpaque = g.isOpaque || t.Elem().Kind() == reflect.Uint8
		return t
	case choice == 8:
		return reflect.ArrayOf(g.IntN(3), g.typeOf(depth-1))
	case choice == 9:
		return reflect.MapOf(reflect.TypeOf(pick(g, []any{"", "", 0, uint64(0)})), g.typeOf(depth-1))
	}
	var fields []reflect.StructField
	for i := range g.IntN(5) {
		tag := fmt.Sprintf(`json:"%s" jsonschema:"mode=fast"`, pick(g, tags))
		fields = append(fields, reflect.StructField{Name: fmt.Sprint("F", i), Type: g.typeOf(depth - 1), Tag: reflect.StructTag(tag)})
	}
	if embedded := pick(g, []any{nil, nil, Base{}, &Base{}, &Rival{}}); embedded != nil {
		t := reflect.TypeOf(embedded)
		fields = append(fields, reflect.StructField{Name: t.String()[strings.IndexByte(t.String(), '.')+1:], Type: t, Anonymous: true})
	}
	return reflect.StructOf(fields)
}

// flatType returns a struct of scalars, which has a codec of its own.
func (g *generator) flatType() reflect.Type {
	var fields []reflect.StructField
	for i := range 1 + g.IntN(4) {
		tag := fmt.Sprintf(`json:"%s"`, pick(g, []string{"", "a", "b,omitempty", ",omitempty", "<c>", "-"}))
		fields = append(fields, reflect.StructField{Name: fmt.Sprint("F", i), Type: reflect.TypeOf(pick(g, scalars)), Tag: reflect.StructTag(tag)})
	}
	return reflect.StructOf(fields)
}

func (g *generator) fill(v reflect.Value, depth int) {
	if !v.CanSet() || g.IntN(5) == 0 || depth == 0 {
		return
	}
	switch t := v.Type(); {
	case t == reflect.TypeFor[json.RawMessage]():
		v.SetBytes([]byte(`{"z":1.0}`))
	case t == reflect.TypeFor[json.Number]():
		v.SetString("1.50")
	case t.Kind() == reflect.Interface:
		v.Set(reflect.ValueOf(pick(g, []any{1.5, "x", true, []any{nil, 1e21}, map[string]any{"k": -3}})))
	case t.Kind() == reflect.Bool:
		v.SetBool(true)
	case t.Kind() == reflect.String:
		v.SetString(pick(g, []string{"plain", "é<\"\\\n\u2028😀", "12"}))
	case v.CanInt():
		v.SetInt(g.Int64() >> g.IntN(64) * int64(1-2*g.IntN(2)))
	case v.CanUint():
		v.SetUint(g.Uint64() >> g.IntN(64))
	case v.CanFloat():
		v.SetFloat(g.NormFloat64() * pick(g, []float64{1, 1e-9, 1e25}))
	case t.Kind() == reflect.Pointer:
		v.Set(reflect.New(t.Elem()))
		g.fill(v.Elem(), depth-1)
	case t.Kind() == reflect.Map:
		v.Set(reflect.MakeMap(t))
		key, value := reflect.New(t.Key()).Elem(), reflect.New(t.Elem()).Elem()
		g.fill(key, 1)
		g.fill(value, depth-1)
		v.SetMapIndex(key, value)
	case t.Kind() == reflect.Struct:
		for _, field := range v.Fields() {
			g.fill(field, depth-1)
		}
	default:
		if size := g.IntN(3); t.Kind() == reflect.Slice {
			v.Set(reflect.MakeSlice(t, size, size))
		}
		for i := range v.Len() {
			g.fill(v.Index(i), depth-1)
		}
	}
}

var token = regexp.MustCompile(`"(\\.|[^"\\])*"|[-\w.+]+|.`)

// mutate changes one token.
func (g *generator) mutate(text []byte) []byte {
	at := pick(g, token.FindAllIndex(text, -1))
	with := pick(g, []string{
		"null", "true", "7", "-7", "300", "1.5", `"x"`, `"7"`, `"A"`, `"\u0061"`, `"NAME"`, "[]", "{}", "[1]", `{"nick":1}`,
		"", ",", "01", "1.", "-", "tru", "\"\x01\"", `"\x"`, "\"\xff\"", " \n", "1e999",
	})
	return []byte(string(text[:at[0]]) + with + string(text[at[1]:]))
}

// A judge is a type's schema, as it is after it has been sent.
type judge struct {
	library *jsonschema.Resolved
	quick   *jsoncheck.Check
	text    []byte
}

func judgeOf(t *testing.T, typ reflect.Type) judge {
	derived, err := jsontype.Schema(typ, true)
	check.OK(t, err)
	text, err := json.Marshal(derived)
	check.OK(t, err)
	var schema jsonschema.Schema
	check.OK(t, json.Unmarshal(text, &schema))
	resolved, err := schema.Resolve(nil)
	check.OK(t, err)
	return judge{resolved, jsoncheck.Compile(&schema), text}
}

func (j judge) verdict(text []byte) error {
	var value any
	if err := json.Unmarshal(text, &value); err != nil {
		return err
	}
	return j.library.Validate(value)
}

func TestSchemaCheckAndDecoderAgreeWithTheLibraries(t *testing.T) {
	quick, valid := 0, 0
	for seed := range uint64(1800) {
		g := &generator{Rand: rand.New(rand.NewPCG(seed, 1))}
		typ := g.typeOf(3)
		if seed%3 == 0 {
			typ = g.flatType()
		}
		j, value := judgeOf(t, typ), reflect.New(typ)
		g.fill(value.Elem(), 6)
		written, err := json.Marshal(value.Interface())
		check.OK(t, err)
		if own, err := jsontype.Marshal(value.Interface()); err != nil || string(own) != string(written) {
			t.Fatalf("seed %d: %s is written as %s and %v, and by the library as %s", seed, typ, own, err, written)
		}
		if err := j.verdict(written); err != nil {
			t.Fatalf("seed %d: the schema %s of %s refuses its own %s: %v", seed, j.text, typ, written, err)
		}
		for round, text := 0, written; round < 12; round, text = round+1, g.mutate(written) {
			want, got := reflect.New(typ), reflect.New(typ).Elem()
			wantErr, err, verdict := json.Unmarshal(text, want.Interface()), jsontype.Unmarshal(text, got), j.verdict(text)
			switch accepted := j.quick.Accepts(text); {
			case accepted && verdict != nil:
				t.Fatalf("seed %d: the check of %s takes %q, and the library says %v", seed, j.text, text, verdict)
			case (err == nil) != (wantErr == nil) || err == nil && !reflect.DeepEqual(got.Interface(), want.Elem().Interface()):
				t.Fatalf("seed %d: %q as %s gives %+v and %v, and the library %+v and %v", seed, text, typ, got, err, want.Elem(), wantErr)
			case verdict == nil && err != nil && !g.isOpaque && !regexp.MustCompile(`number -?(\d{10,}|\d{3}|[\d.]+e)`).MatchString(err.Error()):
				t.Fatalf("seed %d: the schema %s takes %q, and %s does not: %v", seed, j.text, text, typ, err)
			case accepted:
				quick++
			}
			if verdict == nil {
				valid++
			}
		}
	}
	check.True(t, quick > valid*2/3, "the check took only %d of %d valid values", quick, valid)
}

func TestAPlainTypeHasTheSchemaOfTheLibrary(t *testing.T) {
	type plain struct {
		Base
		List  []*uint8   `json:"list,omitempty" jsonschema:"some bytes"`
		Pair  [2]float64 `json:"pair"`
		Other any
		Empty struct{}
	}
	want, err := jsonschema.For[plain](nil)
	check.OK(t, err)
	text, err := json.Marshal(want)
	check.OK(t, err)
	check.Equal(t, string(judgeOf(t, reflect.TypeFor[plain]()).text), string(text))
}

func TestAMisspeltFieldIsRefusedAtAnyDepth(t *testing.T) {
	tree, overlay := judgeOf(t, reflect.TypeFor[Tree]()), judgeOf(t, reflect.TypeFor[Overlay]())
	check.Contains(t, fmt.Sprint(tree.verdict([]byte(`{"name":"a","next":{"name":"b","next":{"nick":"c","name":"c","next":null}}}`))), "nick")
	check.OK(t, overlay.verdict([]byte(`{"C":1,"H":2,"B":"1.5"}`)))
	check.Contains(t, fmt.Sprint(overlay.verdict([]byte(`{"C":1,"H":2,"B":"1.5","nick":"x"}`))), "nick")
	check.Contains(t, fmt.Sprint(overlay.verdict([]byte(`{"C":1,"H":2,"B":"much"}`))), "much")
}

func TestNumbersAreTakenAsJSONSchemaMeansThem(t *testing.T) {
	var v struct {
		N   []int64
		U   map[int]uint8
		Any any
		Raw json.RawMessage
	}
	target := reflect.ValueOf(&v).Elem()
	check.OK(t, jsontype.Unmarshal([]byte(`{"N":[2.0,1e3,-0.0,9007199254740993.0],"U":{"1":2.50e2},"Any":[9007199254740993,1e2,9007199254740992],"Raw":10.0}`), target))
	check.Equal(t, fmt.Sprintf("%v %v %#v %s", v.N, v.U, v.Any, v.Raw), `[2 1000 0 9007199254740993] map[1:250] []interface {}{"9007199254740993", 100, 9.007199254740992e+15} 10.0`)
	for _, number := range []string{"2.5", "1e19", "1e-999999999", "1e999999999"} {
		check.Contains(t, fmt.Sprint(jsontype.Unmarshal([]byte(`{"N":[1.0,`+number+`]}`), target)), "number "+number, "N")
	}
}
