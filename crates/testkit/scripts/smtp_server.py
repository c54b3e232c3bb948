"""A mail server that writes what it receives to `mail`, a line of JSON each. Takes a port and a mode."""

import email
import email.policy
import hashlib
import json
import ssl
import sys
import threading

from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

seen = set()


def keep(line):
    with open("mail", "a") as file:
        file.write(json.dumps(line) + "\n")


class Handler:
    async def handle_RCPT(self, server, session, envelope, address, options):
        if address.startswith("unknown@"):
            return "550 no such user"
        if address.startswith("late@"):
            return "550 5.4.5 daily limit reached"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        mail = email.message_from_bytes(envelope.content, policy=email.policy.default)
        parts = [part for part in mail.walk() if not part.is_multipart()]
        line = {
            "port": session.peer[1],
            "to": envelope.rcpt_tos,
            "hash": hashlib.sha256(envelope.content).hexdigest(),
            "headers": {name.lower(): str(value) for name, value in mail.items()},
            "parts": {
                part.get_filename() or part.get_content_type(): part.get_payload(decode=True)[:2000].decode(
                    errors="replace"
                )
                for part in parts
            },
        }
        keep(line)
        if "hang up" in mail["subject"] and line["hash"] not in seen:
            seen.add(line["hash"])
            server.transport.abort()
        return "250 OK"


def sign_in(server, session, envelope, mechanism, login):
    return AuthResult(success=(login.login, login.password) == (b"shop", b"p@ss"), handled=False)


port, mode = int(sys.argv[1]), sys.argv[2]
options = {}
if mode != "plain":
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain("server.crt", "server.key")
    options = {"authenticator": sign_in, "auth_required": True}
    if mode == "starttls":
        options |= {"tls_context": context, "require_starttls": True}
    else:
        options |= {"ssl_context": context, "auth_require_tls": False}
Controller(Handler(), hostname="127.0.0.1", port=port, server_hostname="localhost", **options).start()
threading.Event().wait()
