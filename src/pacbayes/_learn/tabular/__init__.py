"""Raw tables of numbers, text and dates, as features."""
