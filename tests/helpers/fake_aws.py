"""A double of S3 and STS on loopback. It checks each signature with code of its own."""

import hashlib
import hmac
import re
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl

from servers import HOST

AUTHORIZATION = r"AWS4-HMAC-SHA256 Credential=([^/]+)/(\S+), SignedHeaders=(\S+), Signature=(\w+)"


def expiry(seconds):
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + seconds))


class FakeAws(ThreadingHTTPServer):
    """The secret of a key K is "K-secret". Nobody may list the bucket, so what is missing is denied."""

    request_queue_size = 128

    def __init__(self):
        super().__init__((HOST, 0), Handler)
        self.url = f"http://{HOST}:{self.server_port}"
        self.objects = {}
        self.signers = []  # The key and the token of each request to S3.
        self.forms = []  # Of each request to STS.
        self.revoked = set()
        self.statuses = []  # For the next requests to S3.
        self.life = 3600
        threading.Thread(target=self.serve_forever, kwargs={"poll_interval": 0.02}, daemon=True).start()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *arguments):
        pass

    def answer(self, status, body=b""):
        self.send_response(status)
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body)

    def refuse(self, status, code):
        self.answer(status, f"<Error><Code>{code}</Code><Message>{self.headers}</Message></Error>".encode())

    def signer(self, body):
        """None unless the signature is right, and covers all that a strict service wants covered."""
        if not (parts := re.fullmatch(AUTHORIZATION, self.headers.get("Authorization", ""))):
            return None
        name, scope, signed, signature = parts.groups()
        required = {"host"} | {header.lower() for header in self.headers if header.lower().startswith("x-amz-")}
        required |= {"content-type"} if "Content-Type" in self.headers else set()  # As Ceph does.
        lines = "".join(f"{header}:{self.headers[header]}\n" for header in signed.split(";"))
        request = "\n".join((self.command, self.path, "", lines, signed, hashlib.sha256(body).hexdigest()))
        text = "\n".join(
            ("AWS4-HMAC-SHA256", self.headers["x-amz-date"], scope, hashlib.sha256(request.encode()).hexdigest())
        )
        key = f"AWS4{name}-secret".encode()
        for part in (*scope.split("/"), text):
            key = hmac.digest(key, part.encode(), "sha256")
        return name if key.hex() == signature and required <= set(signed.split(";")) else None

    def serve(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        signer = self.signer(body)
        if self.command == "POST":
            return self.serve_sts(dict(parse_qsl(body.decode())), signer)
        self.server.signers.append((signer, self.headers["x-amz-security-token"]))
        if self.server.statuses:
            status = self.server.statuses.pop()
            return self.refuse(status, "RequestTimeout" if status == 400 else "SlowDown")
        if signer in self.server.revoked:
            return self.refuse(400, "ExpiredToken")
        if signer and self.command == "PUT":
            self.server.objects[self.path] = body
            return self.answer(200)
        if signer and self.path in self.server.objects:
            return self.answer(200, self.server.objects[self.path])
        return self.refuse(403, "AccessDenied")

    def serve_sts(self, form, signer):
        self.server.forms.append(form | {"signer": signer})
        if not signer and not form.get("WebIdentityToken", "").startswith("jwt"):
            return self.refuse(400, "InvalidIdentityToken")
        key = f"role{len(self.server.forms)}"
        fields = {
            "AccessKeyId": key,
            "SecretAccessKey": f"{key}-secret",
            "SessionToken": f"{key}/secret+token=",
            "Expiration": expiry(self.server.life),
        }
        return self.answer(200, "".join(f"<{name}>{value}</{name}>\n" for name, value in fields.items()).encode())

    do_GET = do_PUT = do_POST = serve
