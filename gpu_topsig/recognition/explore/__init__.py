"""Ways to look at a whole collection: its `features`, its `maps` and its likely `mistakes`."""
