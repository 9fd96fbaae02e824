"""Self-contained HTML pages: results become figures, and figures a page."""
