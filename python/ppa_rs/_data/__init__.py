"""Reading what users hold as tables for the core, or refusing it by name."""
