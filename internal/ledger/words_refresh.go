package ledger

// NotReady is the reason for a skip when no pod needs a restart, but not all of them are ready on the pushed image.
const NotReady = "NotReady"
