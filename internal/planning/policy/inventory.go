package policy

import pb "github.com/sexton-dev/sexton/proto/sexton/v1"

// CoversInventory reports whether the approval of a finalization that was shown with one inventory holds for another.
// An inventory may shrink, as when its controller takes off what is gone, but it may gain no entry.
func CoversInventory(shown, present *pb.Field) bool {
	approved := map[uint32]bool{}
	for _, hash := range shown.GetHashes() {
		approved[hash] = true
	}
	for _, hash := range present.GetHashes() {
		if !approved[hash] {
			return false
		}
	}
	return present.GetEntries() <= shown.GetEntries()
}
