"""Finding launches that between them take every path of a compiled kernel that matters."""
