"""Exit with 0 if the server in this container takes jobs."""

import http.client
import os
import ssl
import sys

setting = os.environ.get("HICSERVE_PORT", "")
# Kubernetes puts a URL here in every pod beside a service that is called hicserve.
port = int(setting) if setting and "://" not in setting else 8000
if os.environ.get("HICSERVE_TLS_CERT"):
    # The certificate names the outside address, not this one.
    context = ssl.create_default_context()
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    connection = http.client.HTTPSConnection("127.0.0.1", port, timeout=4, context=context)
else:
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=4)
connection.request("GET", "/readyz")
sys.exit(connection.getresponse().status != 200)
