"""DNA and tracks, written beside the maps."""
