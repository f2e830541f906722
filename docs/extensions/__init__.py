"""What Sphinx needs to build the manual from pages that are plain Markdown."""
