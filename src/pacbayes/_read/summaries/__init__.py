"""Rows that are no observation, such as averages, subtotals and repeated headers.

A label or a gap makes a row a suspect (`words`, `suspects`). It is a summary only if its numbers
agree with the other rows (`agreement`), and `verdict` says what becomes of it.
"""
