"""One module for each kind of file. `file_formats.KINDS` lists them."""
