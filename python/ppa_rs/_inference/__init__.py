"""Is a pair real, how sure are its numbers, and does it hold on new rows?"""
