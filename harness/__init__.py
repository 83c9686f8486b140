"""Settings, results, the three stages, the sandbox and its warm workers."""
