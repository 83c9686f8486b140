"""Compare templates and models, and draw the HTML report."""
