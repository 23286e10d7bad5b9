package lines

import (
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
)

func TestALineThatAFailedReadCutShortIsNoRecord(t *testing.T) {
	broken := errors.New("the disk failed")
	got := slices.Collect(Format{}.Read(io.MultiReader(strings.NewReader("whole\nha"), iotest.ErrReader(broken)), 100))
	if len(got) != 2 || string(got[0].Record.Value) != "whole" || !errors.Is(got[1].Err, broken) {
		t.Fatalf("got %+v, want the whole line and then the error", got)
	}
}
