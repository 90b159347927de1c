"""The pytest plugin, the reports and the command line."""
