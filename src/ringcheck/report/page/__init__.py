"""What each section of report.html shows. Its markup is in templates/sections."""
