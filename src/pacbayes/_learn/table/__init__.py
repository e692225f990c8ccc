"""Raw tables of numbers, text and dates: their features, a model of them, and its predictions."""
