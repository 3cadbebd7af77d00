package server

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

	"github.com/sexton-dev/sexton/internal/bus"
)

// A server that finds a stream's index in order does not read its messages, and later stops each reader at the first
// that is damaged. Without the index it checks them all at its start, and drops what it cannot read. The planner then
// finds what is lost.

const (
	// A stored message begins with its length (4 bytes), its sequence (8), its time (8) and the length of its subject (2).
	// Then come the subject, the length of the headers (4) if there are any, the headers and the body, and last a checksum.
	headSize     = 22
	checksumSize = 8
	// hasHeaders is a flag in the message's length.
	hasHeaders = 1 << 31
	// checkedAtStart bounds how much of history, the ledger and the copies is read at each start, from the newest block back.
	checkedAtStart = 256 << 20
)

// dropIndexIfDamaged deletes the stream's index if a block of its messages is damaged. It runs before the server starts.
func (s storedStream) dropIndexIfDamaged(log *slog.Logger) error {
	read := 0
	for _, index := range s.blocksNewestFirst() {
		block, err := os.ReadFile(s.file(fmt.Sprintf("msgs/%d.blk", index)))
		if err != nil {
			return err
		}
		checksumKey := sha256.Sum256(fmt.Appendf(nil, "%s-%d", s.name(), index))
		if !isSound(block, checksumKey) {
			log.Warn("a file of a stream is damaged or cut short, and the bus keeps what it can read of it",
				"stream", s.name(), "block", index)
			return os.RemoveAll(s.file("msgs/index.db"))
		}
		read += len(block)
		if read > checkedAtStart && !bus.IsStateStream(s.name()) {
			break
		}
	}
	return nil
}

func (s storedStream) blocksNewestFirst() (indexes []int) {
	entries, _ := os.ReadDir(s.file("msgs")) // A stream may have no such folder.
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
		if len(block) < headSize {
			return false
		}
		lengthAndFlag := binary.LittleEndian.Uint32(block)
		length := int(lengthAndFlag &^ hasHeaders)
		subjectEnd := headSize + int(binary.LittleEndian.Uint16(block[20:]))
		contentStart := subjectEnd
		if lengthAndFlag&hasHeaders != 0 {
			contentStart += 4
		}
		if length > len(block) || length < contentStart+checksumSize {
			return false
		}
		// The checksum covers the sequence, the time, the subject, the headers and the body, but none of the lengths.
		hash.Reset()
		hash.Write(block[4:20])
		hash.Write(block[headSize:subjectEnd])
		hash.Write(block[contentStart : length-checksumSize])
		if !bytes.Equal(hash.Sum(nil), block[length-checksumSize:length]) {
			return false
		}
		block = block[length:]
	}
	return true
}
