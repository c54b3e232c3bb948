"""Serves ClickHouse's own engine, from chdb, on as much of its HTTP interface as oncommit uses."""

import re
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import chdb

FOLDER = "data"
INSERT = re.compile(rb"(INSERT INTO .*?) FORMAT ArrowStream\n", re.DOTALL)


def execute(settings, body):
    connection = chdb.connect(FOLDER)
    try:
        connection.query('USE "{}"'.format(settings.pop("database", "default").replace('"', '""')))
        wanted = settings.pop("default_format", "TabSeparated")
        settings.pop("wait_end_of_query", None)
        if settings:
            connection.query("SET " + ", ".join(f"{name} = '{value}'" for name, value in settings.items()))
        if insert := INSERT.match(body):
            with connection.send_insert(insert[1].decode(), "ArrowStream") as rows:
                rows.append(body[insert.end() :])
                rows.finish()
            return b""
        return connection.query(body.decode(), wanted).bytes()
    finally:
        connection.close()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        length = int(self.headers["Content-Length"])
        body = self.rfile.read(length)
        if len(body) < length:
            return
        try:
            status, answer = 200, execute(dict(parse_qsl(urlsplit(self.path).query)), body)
        except (RuntimeError, chdb.ChdbError) as error:
            status, answer = 500, str(error).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(answer)))
        self.end_headers()
        self.wfile.write(answer)

    def log_message(self, *_):
        pass


# The engine runs for as long as any connection is open.
engine = chdb.connect(FOLDER)
ThreadingHTTPServer.request_queue_size = 128
ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
