package door

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/MicahParks/keyfunc/v3"
	"github.com/golang-jwt/jwt/v5"
	"golang.org/x/time/rate"

	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/wait"
)

const (
	fetchTime = 10 * time.Second
	// keysLife is how long a JWK Set is used if no token names an unknown key.
	keysLife = time.Hour
	// keyWaiters bounds the requests that tokens with unknown keys keep open.
	keyWaiters = 32
)

// remoteKeys follows a JWK Set. Tokens with unknown key ids share the next fetch,
// which belongs to no request, so that none can use it up or cancel it.
type remoteKeys struct {
	address string
	wanted  wait.Signal
	waiters chan struct{}

	mu  sync.Mutex
	set keyfunc.Keyfunc
	// next is closed when a fetch that has not begun yet is over.
	next chan struct{}
}

func followKeys(c *Core, address string) (*remoteKeys, error) {
	set, err := fetchKeys(c.life, address)
	if err != nil {
		return nil, err
	}
	k := &remoteKeys{address: address, set: set, wanted: wait.NewSignal(), waiters: make(chan struct{}, keyWaiters), next: make(chan struct{})}
	c.Go(k.follow)
	return k, nil
}

// fetchKeys returns a set that never fetches again by itself.
func fetchKeys(ctx context.Context, address string) (keyfunc.Keyfunc, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	return keyfunc.NewDefaultOverrideCtx(ctx, []string{address},
		keyfunc.Override{HTTPTimeout: fetchTime, RefreshUnknownKID: rate.NewLimiter(0, 0), NoErrorReturnFirstHTTPReq: new(false)})
}

func (k *remoteKeys) follow(life context.Context) {
	pace := rate.NewLimiter(rate.Every(limit.KeysPause), 1)
	for {
		select {
		case <-k.wanted:
		case <-time.After(keysLife):
		case <-life.Done():
		}
		if pace.Wait(life) != nil {
			return
		}
		k.refresh(life)
	}
}

func (k *remoteKeys) refresh(life context.Context) {
	k.mu.Lock()
	fetched := k.next
	k.next = make(chan struct{})
	k.mu.Unlock()
	defer close(fetched)
	set, err := fetchKeys(life, k.address)
	if err != nil {
		slog.Warn("the keys for JWTs could not be fetched, so the last ones stay in use", "error", err)
		return
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.set = set
}

func (k *remoteKeys) current() (set keyfunc.Keyfunc, next <-chan struct{}) {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.set, k.next
}

// lookup is a keySource.
func (k *remoteKeys) lookup(ctx context.Context) jwt.Keyfunc {
	return func(token *jwt.Token) (any, error) {
		set, next := k.current()
		if id, named := token.Header["kid"].(string); named && !hasKey(ctx, set, id) {
			k.await(ctx, next)
			set, _ = k.current()
			if !hasKey(ctx, set, id) {
				return nil, fmt.Errorf("the issuer publishes no key with the id %.80q", id)
			}
		}
		return set.KeyfuncCtx(ctx)(token)
	}
}

func hasKey(ctx context.Context, set keyfunc.Keyfunc, id string) bool {
	_, err := set.Storage().KeyRead(ctx, id)
	return err == nil
}

// await asks for a fetch, and waits for it unless too many do.
func (k *remoteKeys) await(ctx context.Context, fetched <-chan struct{}) {
	k.wanted.Wake()
	select {
	case k.waiters <- struct{}{}:
		defer func() { <-k.waiters }()
	default:
		return
	}
	select {
	case <-fetched:
	case <-ctx.Done():
	}
}
