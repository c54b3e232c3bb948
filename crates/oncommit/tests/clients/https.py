"""Takes webhooks over HTTPS on the port that it is given, and logs each."""

import http.server
import ssl
import sys


class Receiver(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        self.send_response(204)
        self.end_headers()


context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain("server.crt", "server.key")
server = http.server.HTTPServer(("127.0.0.1", int(sys.argv[1])), Receiver)
server.socket = context.wrap_socket(server.socket, server_side=True)
server.serve_forever()
