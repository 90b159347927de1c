"""A user's own nodes and pods before the real scheduler: what `explain` and scenario files share."""
