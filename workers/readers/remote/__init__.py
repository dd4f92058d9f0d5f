"""Files on a web server or in a bucket."""
