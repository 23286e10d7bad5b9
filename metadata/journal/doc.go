// Package journal orders records. It appends entries to the shards' journals, keeps this process's live views of them,
// and folds them into the index. Topics and transactions are here too, because a change to either appends entries,
// and a commit locks the transactions of its batches.
//
// Its API may change.
package journal
