package apache

import (
	"context"
	"os"
	"path/filepath"
)

// Cached returns a directory of that name in the user's cache, which build fills the first time.
func Cached(ctx context.Context, name string, build func(out string) error) (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(cache, "rocketmq-go", name)
	return dir, buildOnce(ctx, dir, build)
}
