"""The command line. Apart from `serve`, its commands are clients."""
