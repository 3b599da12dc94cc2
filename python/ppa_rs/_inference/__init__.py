"""Is a pair real, how sure are its numbers, and does it hold on new rows?

The files that examine and rearrange rows load on first use, to keep ``import ppa_rs`` quick.
"""
