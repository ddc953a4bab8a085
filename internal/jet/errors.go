package jet

import (
	"bytes"
	"encoding/json"
	"errors"
	"regexp"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// The codes of the JetStream API that the client library does not name.
const (
	accountFull        jetstream.ErrorCode = 10002
	noSuitablePeers    jetstream.ErrorCode = 10005
	serverFull         jetstream.ErrorCode = 10023
	tooManyConsumers   jetstream.ErrorCode = 10026
	noMemory           jetstream.ErrorCode = 10028
	noDisk             jetstream.ErrorCode = 10047
	notClustered       jetstream.ErrorCode = 10074
	storeFailed        jetstream.ErrorCode = 10077
	sizeRequired       jetstream.ErrorCode = 10113
	sizeTooLarge       jetstream.ErrorCode = 10122
	lastSequenceInFlux jetstream.ErrorCode = 10164
)

// refusalOf returns the error of the JetStream API in err, or an empty one.
func refusalOf(err error) jetstream.APIError {
	if refusal, ok := errors.AsType[*jetstream.APIError](err); ok {
		return *refusal
	}
	return jetstream.APIError{}
}

func codeOf(err error) jetstream.ErrorCode { return refusalOf(err).ErrorCode }

// Description returns the broker's own words for a refusal.
func Description(err error) string { return refusalOf(err).Description }

// IsRefusal reports whether err is an answer of the JetStream API, and not a
// failure to get one.
func IsRefusal(err error) bool { return codeOf(err) != 0 }

// IsPermanent reports whether err is a refusal that a repeat would get too.
func IsPermanent(err error) bool {
	switch refusal := refusalOf(err); refusal.ErrorCode {
	case 0, lastSequenceInFlux, noSuitablePeers:
		return false
	case notClustered:
		return true
	default:
		return refusal.Code < 500 && refusal.Code != 429
	}
}

// IsFull reports whether err refuses a stream or a message for lack of room.
func IsFull(err error) bool {
	switch codeOf(err) {
	case noMemory, noDisk, sizeTooLarge, accountFull, serverFull:
		return true
	case storeFailed:
		return strings.Contains(err.Error(), "maximum")
	}
	return false
}

// IsOutOfConsumers reports whether a stream or an account has no room for another consumer.
func IsOutOfConsumers(err error) bool { return codeOf(err) == tooManyConsumers }

// IsConflict reports whether a compare-and-set has lost to another write.
func IsConflict(err error) bool { return codeOf(err) == jetstream.JSErrCodeStreamWrongLastSequence }

// IsMissing reports whether the stream, consumer or message that was asked for is not there.
func IsMissing(err error) bool {
	switch codeOf(err) {
	case jetstream.JSErrCodeStreamNotFound, jetstream.JSErrCodeConsumerNotFound, jetstream.JSErrCodeMessageNotFound:
		return true
	}
	return errors.Is(err, jetstream.ErrNoStreamResponse)
}

// IsDuplicate reports whether a stream or a consumer exists, with other settings.
func IsDuplicate(err error) bool {
	return errors.Is(err, jetstream.ErrStreamNameAlreadyInUse) || errors.Is(err, jetstream.ErrConsumerExists)
}

// IsNoResponders reports whether nobody was subscribed to a request's subject.
func IsNoResponders(err error) bool { return errors.Is(err, nats.ErrNoResponders) }

// IsOff reports whether the broker has no JetStream, for this account or domain.
func IsOff(err error) bool {
	return IsNoResponders(err) || errors.Is(err, jetstream.ErrJetStreamNotEnabled) || errors.Is(err, jetstream.ErrJetStreamNotEnabledForAccount)
}

// IsLeaderChange reports whether a consumer has only moved to another server.
func IsLeaderChange(err error) bool { return errors.Is(err, jetstream.ErrConsumerLeadershipChanged) }

// NoResponders reports whether msg is the broker's word that nobody got a publish.
func NoResponders(msg *nats.Msg) bool { return len(msg.Data) == 0 && msg.Header.Get("Status") == "503" }

// PublishError returns the refusal in a stream's answer to a publish, or nil.
func PublishError(answer []byte) error {
	if !bytes.Contains(answer, []byte(`"error"`)) { // the usual answer is not worth parsing
		return nil
	}
	var ack struct{ Error *jetstream.APIError }
	if json.Unmarshal(answer, &ack) == nil && ack.Error != nil {
		return ack.Error
	}
	return nil
}

// IsDenied reports whether err is a violation of the user's permissions.
func IsDenied(err error) bool { return errors.Is(err, nats.ErrPermissionViolation) }

// IsOutOfSubscriptions reports whether the broker refused a subscription for its max_subs.
func IsOutOfSubscriptions(err error) bool { return errors.Is(err, nats.ErrMaxSubscriptionsExceeded) }

var deniedPublish = regexp.MustCompile(`(?i)publish to "([^"]+)"`)

// DeniedPublish returns the subject on which err says that the user may not
// publish, or "".
func DeniedPublish(err error) string {
	if !IsDenied(err) {
		return ""
	}
	if match := deniedPublish.FindStringSubmatch(err.Error()); match != nil {
		return match[1]
	}
	return ""
}

// DeniesSubscription reports whether err says that the user may not subscribe to subject.
func DeniesSubscription(err error, subject string) bool {
	return IsDenied(err) && strings.Contains(err.Error(), "Subscription to "+strconv.Quote(subject))
}
