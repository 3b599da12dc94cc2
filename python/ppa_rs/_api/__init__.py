"""The public calls that fit models, and the one that opens them."""
