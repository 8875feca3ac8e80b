"""A run for people: its summary, its pictures, report.html and its folder."""
