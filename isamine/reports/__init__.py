"""What a build tells its reader: report.json and the review page."""
