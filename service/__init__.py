"""The pipeline, the job queue, the HTTP API and its client."""
