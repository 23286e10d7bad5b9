package disktest_test

import (
	"errors"
	"slices"
	"testing"

	"github.com/silt/silt/internal/disk"
	"github.com/silt/silt/internal/testkit/disktest"
)

func TestPowerLossKeepsOnlyWhatWasSynced(t *testing.T) {
	fsys := disktest.New()
	must := func(file disk.File, err error) disk.File {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return file
	}
	write := func(file disk.File, text string) error {
		_, err := file.Write([]byte(text))
		return err
	}
	kept, root := must(fsys.Create("/kept")), must(fsys.Open("/"))
	if err := errors.Join(
		write(kept, "synced"), kept.Sync(), root.Sync(),
		write(kept, " and not"), must(fsys.Create("/unnamed")).Sync(), fsys.Mkdir("/folder"), fsys.Rename("/kept", "/moved"),
	); err != nil {
		t.Fatal(err)
	}

	fsys.PowerLoss()

	if names, _ := fsys.List("/"); !slices.Equal(names, []string{"kept"}) {
		t.Errorf("got the names %v, want only kept", names)
	}
	if size, _ := must(fsys.Open("/kept")).Size(); size != int64(len("synced")) {
		t.Errorf("got %d bytes, want only the synced ones", size)
	}
	if err := root.Sync(); !errors.Is(err, disktest.ErrPowerLoss) {
		t.Errorf("a folder opened before the loss synced with error %v", err)
	}
}

func TestAScheduledPowerLossFailsOneOperation(t *testing.T) {
	fsys := disktest.New()
	fsys.PowerLossAt(2)
	for i, want := range []error{nil, disktest.ErrPowerLoss, nil} {
		if err := fsys.Mkdir("/folder"); !errors.Is(err, want) {
			t.Errorf("operation %d: got error %v, want %v", i+1, err, want)
		}
	}
}
