"""The `hornbeam` command. `_main` parses the arguments, and runs a module of `_commands`."""
