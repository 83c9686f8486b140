"""The host side of the sandbox: rules, warm workers and the supervision of jobs."""
