"""Where the real binaries come from: --bin-dir, the cache, conda-forge, official images, Go modules."""
