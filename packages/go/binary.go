package clattering

import (
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"syscall"
)

// embedded holds the broker for this platform, if the module has one. The script `build` writes the
// file that fills it in.
var embedded struct{ gzipped, sha256 string }

// findBinary prefers CLATTERING_BIN, then the embedded broker, then the PATH.
func findBinary() (string, error) {
	if chosen := os.Getenv("CLATTERING_BIN"); chosen != "" {
		return chosen, nil
	}
	if embedded.gzipped != "" {
		return extractOnce()
	}
	path, err := exec.LookPath("clattering")
	if err != nil {
		return "", fmt.Errorf("this module has no broker for %s/%s, and CLATTERING_BIN is not set: %w",
			runtime.GOOS, runtime.GOARCH, err)
	}
	return path, nil
}

var extractOnce = sync.OnceValues(func() (string, error) {
	path, err := extract()
	if err != nil {
		return "", fmt.Errorf("cannot extract the broker (set XDG_CACHE_HOME to a folder that you can write): %w", err)
	}
	return path, nil
})

// extract puts the embedded broker into the user's own cache, under its SHA-256, so that no other
// user can replace it and no two versions meet. The file gets its name only when it is whole, so
// parallel test processes need no lock.
func extract() (string, error) {
	cache, err := cacheDir()
	if err != nil {
		return "", err
	}
	target := filepath.Join(cache, "clattering", "binaries", embedded.sha256, "clattering")
	if runtime.GOOS == "windows" {
		target += ".exe"
	}
	if exists(target) {
		return target, nil
	}
	if err := os.MkdirAll(filepath.Dir(target), 0o700); err != nil {
		return "", err
	}
	// A child that is forked now would inherit the open file, and Linux refuses to run a file that
	// is open for writing.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	partial, err := os.CreateTemp(filepath.Dir(target), "partial")
	if err != nil {
		return "", err
	}
	defer os.Remove(partial.Name())
	if err := errors.Join(unzip(partial), partial.Chmod(0o700), partial.Sync(), partial.Close()); err != nil {
		return "", err
	}
	// Windows refuses to replace the file if another process was quicker and already runs it.
	if err := os.Rename(partial.Name(), target); err != nil && !exists(target) {
		return "", err
	}
	return target, nil
}

func cacheDir() (string, error) {
	if chosen := os.Getenv("XDG_CACHE_HOME"); filepath.IsAbs(chosen) {
		return chosen, nil
	}
	return os.UserCacheDir()
}

func unzip(to io.Writer) error {
	from, err := gzip.NewReader(strings.NewReader(embedded.gzipped))
	if err != nil {
		return err
	}
	_, err = io.Copy(to, from)
	return err
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
