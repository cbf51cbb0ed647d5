"""Background work: the worker process, its job queue, and threads."""
