"""From the rows that users have to the observations that a bound counts."""
