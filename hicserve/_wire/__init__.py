"""All that crosses HTTP: options, requests, replies, headers and problems."""
