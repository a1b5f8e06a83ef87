"""What every command and page is built from: options, output, layout and access."""
