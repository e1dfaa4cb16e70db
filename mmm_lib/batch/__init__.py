"""``mmm book``: run the chapters with papermill, and render the book. Needs the `book` extra."""
