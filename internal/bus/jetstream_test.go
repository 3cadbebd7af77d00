package bus

import (
	"encoding/json"
	"testing"

	natsserver "github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"
)

func TestTheProtocolIsSpeltAsTheServerSpellsIt(t *testing.T) {
	for own, servers := range map[jetstream.ErrorCode]natsserver.ErrorIdentifier{
		codeAccountFull:       natsserver.JSAccountResourcesExceededErr,
		codeNoPeers:           natsserver.JSClusterNoPeersErrF,
		codeUnavailable:       natsserver.JSClusterNotAvailErr,
		codeServerFull:        natsserver.JSInsufficientResourcesErr,
		codeTooManyStreams:    natsserver.JSMaximumStreamsLimitErr,
		codeNoMemoryLeft:      natsserver.JSMemoryResourcesExceededErr,
		codeNoDiskLeft:        natsserver.JSStorageResourcesExceededErr,
		codeInvalidConfig:     natsserver.JSStreamInvalidConfigF,
		codeStoreFailed:       natsserver.JSStreamStoreFailedF,
		codeSizeRequired:      natsserver.JSStreamMaxBytesRequired,
		codeStreamTooLarge:    natsserver.JSStreamMaxStreamBytesExceeded,
		codeDuplicateInFlight: natsserver.JSStreamDuplicateMessageConflict,
		codeWriteInFlight:     natsserver.JSStreamWrongLastSequenceConstantErr,
		codeBatchIncomplete:   natsserver.JSAtomicPublishIncompleteBatchErr,
	} {
		if own != jetstream.ErrorCode(servers) {
			t.Errorf("the server has the code %d for %d", servers, own)
		}
	}
	for own, servers := range map[string]string{
		sourceHeader:  natsserver.JSStreamSource,
		streamIsFull:  natsserver.ErrMaxBytes.Error(),
		subjectIsFull: natsserver.ErrMaxMsgsPerSubject.Error(),
	} {
		if own != servers {
			t.Errorf("the server has %q for %q", servers, own)
		}
	}
}

func TestTheServerReadsEveryFieldOfASnapshotRequest(t *testing.T) {
	body, err := json.Marshal(snapshotRequest{DeliverSubject: "inbox", NoConsumers: true, ChunkSize: 1, WindowSize: 2})
	if err != nil {
		t.Fatal(err)
	}
	var got natsserver.JSApiStreamSnapshotRequest
	want := natsserver.JSApiStreamSnapshotRequest{DeliverSubject: "inbox", NoConsumers: true, ChunkSize: 1, WindowSize: 2}
	if err := json.Unmarshal(body, &got); err != nil || got != want {
		t.Errorf("it reads %+v: %v", got, err)
	}
}
