"""The contests by area. Each is a function of its sizes, shared by the cases and the sweep."""
