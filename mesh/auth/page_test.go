package auth

import (
	"testing"

	"github.com/golang-jwt/jwt/v5"

	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/mesh"
)

// trustsAnnForAll lets ann's key speak for every subject, which verifier does not.
var trustsAnnForAll = NewVerifier(Config{Keys: []TrustedKey{{Key: ann.public}}})

func TestAGrantOfServingOrOfCallsAllowsNoActionUnlessItNamesSome(t *testing.T) {
	for _, grant := range []Grant{{Serve: []string{"page_*"}}, {Calls: []string{"c1"}}} {
		grant.Subject, grant.Expires = "page", farOff
		id, err := trustsAnnForAll.Verify(must(Issue(ann.private, grant)))
		check.OK(t, err)
		check.Equal(t, [][]string{id.Serve, id.Calls}, [][]string{grant.Serve, grant.Calls})
		check.Refused(t, id.Allows(&mesh.Schema{Name: "page_tool"}), mesh.PermissionDenied, "page_tool")

		grant.Actions = []string{"chat"}
		id, err = trustsAnnForAll.Verify(must(Issue(ann.private, grant)))
		check.OK(t, err)
		check.OK(t, id.Allows(&mesh.Schema{Name: "chat"}))
	}
}

func TestServingAndCallsOnlyNarrow(t *testing.T) {
	wide := must(Issue(ann.private, Grant{Subject: "page", Expires: farOff, Holder: agent.public, Serve: []string{"page_*"}, Calls: []string{"c1", "c*"}}))
	for _, c := range []struct{ given, want Grant }{
		{Grant{}, Grant{Serve: []string{"page_*"}, Calls: []string{"c1", "c*"}}},
		{Grant{Serve: []string{"page_a?"}, Calls: []string{"c1"}}, Grant{Serve: []string{"page_a?"}, Calls: []string{"c1"}}},
		{Grant{Serve: []string{}, Calls: []string{}}, Grant{Serve: []string{}, Calls: []string{}}},
	} {
		id, err := trustsAnnForAll.Verify(must(wide.Delegate(agent.private, c.given)))
		check.OK(t, err)
		check.Equal(t, Grant{Serve: id.Serve, Calls: id.Calls}, c.want)
	}
	// An id is no pattern, and a token that grants neither cannot be given them.
	for _, base := range []Token{wide, delegable} {
		for _, claims := range []jwt.MapClaims{{"serve": []string{"*"}}, {"serve": []string{"upper"}}, {"calls": []string{"c2"}}} {
			_, err := trustsAnnForAll.Verify(forge(base, jwt.SigningMethodEdDSA, agent, claims))
			check.Refused(t, err, mesh.Unauthenticated, "widens")
		}
	}
	_, err := wide.Delegate(agent.private, Grant{Calls: []string{"c2"}})
	check.Fails(t, err, mesh.InvalidArgument, "widens the calls")
}

func TestAKeyForOneSubjectGrantsNeitherServingNorCalls(t *testing.T) {
	// That another key speaks for all changes nothing.
	mixed := NewVerifier(Config{Keys: []TrustedKey{{ann.public, "ann"}, {Key: stranger.public}}})
	for _, grant := range []Grant{{Serve: []string{"page_*"}}, {Calls: []string{"c1"}}} {
		grant.Subject, grant.Expires = "ann", farOff
		_, err := mixed.Verify(must(Issue(ann.private, grant)))
		check.Refused(t, err, mesh.Unauthenticated, "speaks for one subject")

		grant.Holder = agent.public
		_, err = mixed.Verify(must(must(Issue(ann.private, grant)).Delegate(agent.private, Grant{})))
		check.Refused(t, err, mesh.Unauthenticated, "speaks for one subject")
	}
}
