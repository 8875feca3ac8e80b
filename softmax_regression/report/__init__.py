"""Pictures and report.html."""
