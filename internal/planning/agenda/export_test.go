package agenda

// These let tests size their floods.
const (
	BatchSize          = batchSize
	UnblockedBatchSize = unblockedBatchSize
)
