"""The leaderboard: its evidence, the one place where that becomes ranks, and its words."""
