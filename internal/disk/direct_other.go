//go:build !linux

package disk

const directFlag = 0
