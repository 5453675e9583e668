"""One module for each notation. It has a `Parser` for its surface syntax, and a `Machine` that runs the tree."""
