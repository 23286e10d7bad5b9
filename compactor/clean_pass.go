package compactor

import (
	"context"
	"errors"
	"fmt"

	"github.com/silt/silt/compactor/internal/keytable"
	"github.com/silt/silt/compactor/internal/sieve"
	"github.com/silt/silt/internal/ledger"
)

var errNoSpill = errors.New("the keys do not fit into a temporary file")

// pass compacts a partition up to the offset at which it runs out of room for keys. Every pass sifts from the partition's start,
// so with many passes the cost would grow with the square of the number of keys. Therefore, if the keys overflow memory
// and maySpill is set, pass starts over and notes them in a temporary file.
func (cl *cleaner) pass(ctx context.Context, l dirtyLog, maySpill bool) (*sieve.Pass, error) {
	pass := sieve.New(l.policy, l.Dirt, keytable.New(cl.sizes.keys))
	if err := cl.note(ctx, l, pass); err != nil {
		return nil, err
	}
	if pass.Full() && maySpill {
		return cl.spilledPass(ctx, l, pass.CleanTo())
	}
	return pass, cl.sift(ctx, l, pass)
}

// spilledPass is a pass that notes its keys in a temporary file. reached is how far the pass in memory got.
// If the file fails, or does not let this pass get further, spilledPass returns errNoSpill and has changed nothing.
func (cl *cleaner) spilledPass(ctx context.Context, l dirtyLog, reached ledger.Offset) (*sieve.Pass, error) {
	spill, err := keytable.NewSpill(cl.spillFolder, cl.sizes.spill)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errNoSpill, err)
	}
	defer spill.Close()
	pass := sieve.New(l.policy, l.Dirt, spill)
	pass.NoteFromStart()
	if err := cl.note(ctx, l, pass); err != nil {
		return nil, err
	}
	for pile := range keytable.Piles {
		if err := spill.Resolve(pile, cl.sizes.keys); err != nil {
			return nil, fmt.Errorf("%w: %w", errNoSpill, err)
		}
		if err := cl.giveWay(ctx, l); err != nil {
			return nil, err
		}
	}
	if pass.CleanTo() <= reached && (pass.Full() || pass.CleanTo() < l.CleanTo) {
		return nil, errNoSpill
	}
	return pass, cl.sift(ctx, l, pass)
}
