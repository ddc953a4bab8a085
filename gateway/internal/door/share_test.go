package door

import (
	"testing"

	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/mesh"
)

// fillShare opens requests until the caller is refused.
func fillShare(t *testing.T, core *Core, key string) (releases []func(), refusal error) {
	caller, err := core.Authenticate(t.Context(), key)
	check.OK(t, err)
	for range core.Limits.Requests {
		_, release, err := caller.Admit(t.Context())
		if err != nil {
			return releases, err
		}
		releases = append(releases, release)
	}
	return releases, nil
}

func TestEachCallerLeavesPlacesForTheNext(t *testing.T) {
	keys := []APIKey{{Name: "ann", Key: "ann"}, {Name: "bob", Key: "bob"}, {Name: "eve", Key: "eve"}}
	for places, shares := range map[int][]int{1024: {896, 112, 14}, 2: {1, 1}} {
		core := offlineCore(t, Config{APIKeys: keys, Limits: Limits{Requests: places}})
		for i, share := range shares {
			releases, refusal := fillShare(t, core, keys[i].Key)
			check.Equal(t, len(releases), share)
			check.Refused(t, refusal, mesh.ResourceExhausted, "its share")
		}
	}
}

func TestMaxOpenReplacesTheShare(t *testing.T) {
	core := offlineCore(t, Config{APIKeys: []APIKey{{Name: "ann", Key: "ann", MaxOpen: 1000}}})
	for range 2 {
		releases, refusal := fillShare(t, core, "ann")
		check.Equal(t, len(releases), 1000)
		check.Refused(t, refusal, mesh.ResourceExhausted, "max_open")
		for _, release := range releases {
			release()
		}
	}
}

func TestTheOneCallerOfAnOpenGatewayHasEveryPlace(t *testing.T) {
	_, refusal := fillShare(t, offlineCore(t, Config{}), "")
	check.OK(t, refusal)
}
