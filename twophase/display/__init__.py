"""Tables, figures and HTML from plain frames."""
