"""What cases are written with. Nothing here knows how a cluster started."""
