package bus

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"log/slog"
	"os"
	"slices"

	"github.com/minio/highwayhash"
)

// A server that finds a stream's index in order does not read its messages, and later stops each reader at the first
// that is damaged. Without the index it checks them all at its start, and drops what it cannot read. The planner then
// finds what is lost.

const (
	// A message is stored as its length, sequence, time and the length of its subject; then the subject, the length of any
	// headers, those and the body; and last a checksum.
	recordHead, recordSum, hasHeaders = 22, 8, 1 << 31
	// checkedAtStart bounds how much of history, the ledger and the copies is read at each start, from the newest block back.
	checkedAtStart = 256 << 20
)

// dropIndexIfDamaged runs before the server starts.
func (s storedStream) dropIndexIfDamaged(log *slog.Logger) error {
	read := 0
	for _, index := range s.blocksNewestFirst() {
		block, err := os.ReadFile(s.file(fmt.Sprintf("msgs/%d.blk", index)))
		if err != nil {
			return err
		}
		if !isSound(block, sha256.Sum256(fmt.Appendf(nil, "%s-%d", s.name(), index))) {
			log.Warn("a file of a stream is damaged or cut short, and the bus keeps what it can read of it", "stream", s.name(), "block", index)
			return os.RemoveAll(s.file("msgs/index.db"))
		}
		if read += len(block); read > checkedAtStart && s.name() != stateStream {
			break
		}
	}
	return nil
}

func (s storedStream) blocksNewestFirst() (indexes []int) {
	entries, _ := os.ReadDir(s.file("msgs")) // It may have none.
	for _, entry := range entries {
		var index int
		if _, err := fmt.Sscanf(entry.Name(), "%d.blk", &index); err == nil && entry.Name() == fmt.Sprintf("%d.blk", index) {
			indexes = append(indexes, index)
		}
	}
	slices.SortFunc(indexes, func(a, b int) int { return cmp.Compare(b, a) })
	return indexes
}

// isSound reports whether a block is a row of whole messages, each with its checksum.
func isSound(block []byte, key [sha256.Size]byte) bool {
	hash, _ := highwayhash.New64(key[:]) // It fails only for a key of another length.
	for len(block) > 0 {
		if len(block) < recordHead {
			return false
		}
		word, subjectEnd := binary.LittleEndian.Uint32(block), recordHead+int(binary.LittleEndian.Uint16(block[20:]))
		length, rest := int(word&^hasHeaders), subjectEnd
		if word&hasHeaders != 0 {
			rest += 4
		}
		if length > len(block) || length < rest+recordSum {
			return false
		}
		hash.Reset()
		hash.Write(block[4:20])
		hash.Write(block[recordHead:subjectEnd])
		hash.Write(block[rest : length-recordSum])
		if !bytes.Equal(hash.Sum(nil), block[length-recordSum:length]) {
			return false
		}
		block = block[length:]
	}
	return true
}
