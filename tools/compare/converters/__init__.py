"""Each function `write_*(job, source, target)` makes one form of a graph from another, in a process
apart from the race's. It writes nothing if the graph has no such form."""
