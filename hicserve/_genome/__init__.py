"""Regions, chromosome names, units and bin tables. All coordinates are 0-based and half-open."""
