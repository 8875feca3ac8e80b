"""The scripts' side of things: flags and YAML, printing, and exit statuses."""
