"""All that opens what earlier releases stored: their formats, their recipes and their pickles."""
