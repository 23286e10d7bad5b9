//go:build !linux

package disk

func mapHugePages(int) []byte { return nil }
