"""The connection to one robot's server, as a child process or over HTTP."""
