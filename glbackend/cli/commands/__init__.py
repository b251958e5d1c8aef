"""One module for each command, with `run_command(arguments)`, which returns a report, and `print_report(report)`."""
