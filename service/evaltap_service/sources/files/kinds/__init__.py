"""One module for each kind of file. `registry` lists them."""
