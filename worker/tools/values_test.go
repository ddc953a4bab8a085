package tools_test

import (
	"cmp"
	"os"
	"path/filepath"
	"testing"

	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/worker/tools"
)

func checkResults(t *testing.T, python, prelude string, want map[string]string) {
	t.Parallel()
	dir := files{"e.py": prelude + evaluator}.writeTo(t, t.TempDir())
	_, registry := load(t, tools.Config{Dirs: []string{dir}, Python: python})
	for expression, encoded := range want {
		check.Equal(t, result(t, registry, "run", code(expression)), encoded)
	}
}

func TestResultsOfTheStandardLibrary(t *testing.T) {
	checkResults(t, check.Program(t, "python3"), `
import dataclasses, enum, pathlib, types
from datetime import *
from decimal import Decimal
from uuid import UUID
@dataclasses.dataclass
class Sale:
    day: date
    price: Decimal
class Colour(str, enum.Enum): RED = "red"
`, map[string]string{
		`datetime(2024, 1, 2, 3, 4, tzinfo=timezone.utc)`:      `"2024-01-02T03:04:00+00:00"`,
		`[timedelta(minutes=1.5), pathlib.PurePosixPath("a")]`: `[90.0,"a"]`,
		`Sale(date(2024, 1, 2), Decimal("0.10"))`:              `{"day":"2024-01-02","price":"0.10"}`,
		`{UUID(int=1): [{date(2024, 1, 2): Decimal(1)}]}`:      `{"00000000-0000-0000-0000-000000000001":[{"2024-01-02":"1"}]}`,
		`Colour.RED`:                       `"red"`,
		`types.MappingProxyType({"a": 1})`: `{"a":1}`,
		`FileUDFResult([{"source_index": 0, "data": Sale(1, 2)}]).outputs`: `[{"source_index":0,"data":{"day":1,"price":2}}]`,
	})
}

func TestResultsOfPydanticAndNumpy(t *testing.T) {
	cache, _ := os.UserCacheDir()
	installed := cmp.Or(os.Getenv("TOOLS"), filepath.Join(cache, "actionmesh-ci"))
	checkResults(t, check.Program(t, filepath.Join(installed, "values", "bin", "python")), `
import datetime, numpy, pydantic
class Sale(pydantic.BaseModel):
    day: datetime.date
`, map[string]string{
		`[Sale(day="2024-01-02")]`:      `[{"day":"2024-01-02"}]`,
		`numpy.arange(4).reshape(2, 2)`: `[[0,1],[2,3]]`,
		`{numpy.int64(1): [numpy.float32(0.5), numpy.bool_(True), numpy.longdouble(2)]}`: `{"1":[0.5,true,2.0]}`,
		`[numpy.datetime64("2024-01-02", "ns"), numpy.timedelta64(10**9, "ns")]`:         `["2024-01-02T00:00:00.000000000",1.0]`,
	})
}
