"""A club that sends links and codes by mail and SMS, a real mail server for it, and its members."""

import itertools
import json
import os
import random
import re
import smtplib
import ssl
import threading
import urllib.request
from contextlib import contextmanager
from email import message_from_bytes, policy
from email.message import EmailMessage
from email.mime.multipart import MIMEMultipart
from email.mime.text import MIMEText
from email.utils import formataddr, make_msgid
from socketserver import ThreadingMixIn
from urllib.parse import parse_qs, quote
from wsgiref.simple_server import WSGIRequestHandler, WSGIServer, make_server

from aiosmtpd.controller import Controller

from tapedeck.transport.server import accepting
from tests.kit import free_port

MEMBERS = {"Jürgen Brandvold": "jb.canary@mail.test", "Odile Marchetti": "om.canary@mail.test"}
LOGIN = ("club-mailer", "Smtp-canary-7741-pw")
TREASURER_PHONE = "+44 7700 900461"
ISSUED = []
"""Every token and code that any club has sent."""

_random = random.Random(24)
_reports = itertools.count()


def _issue(text):
    ISSUED.append(text)
    return text


class Club:
    """A WSGI app. Each trait changes what it sends."""

    def __init__(self, *traits):
        self.traits = traits
        self.tokens, self.codes = {}, {}

    def __call__(self, environ, start_response):
        size = int(environ.get("CONTENT_LENGTH") or 0)
        body = json.loads(environ["wsgi.input"].read(size) or "{}")
        body |= {name: values[0] for name, values in parse_qs(environ.get("QUERY_STRING", "")).items()}
        try:
            status, answer = getattr(self, environ["PATH_INFO"].strip("/"))(body)
        except OSError as error:
            status, answer = 503, {"smtp": getattr(error, "smtp_code", None)}
        start_response(f"{status} X", [("Content-Type", "application/json")])
        return [json.dumps(answer).encode()]

    def join(self, body):
        token = _issue(f"{_random.getrandbits(64):016x}+/{_random.getrandbits(32):08x}")
        self.tokens[token] = body["email"]
        link = f"https://club.test/welcome?lang=de&t={quote(token, safe='')}"
        is_second = len(self.tokens) == 2
        for _ in range(2 if "twice" in self.traits else 1):
            if not (is_second and "second-is-lost" in self.traits):
                self._send(self._invitation(body["name"], body["email"], link))
        return 201, {}

    def _invitation(self, name, address, link):
        text = f"Grüße, {name}!\n\nÖffne {link} in einem Browser.\n"
        if "reworded" in self.traits:
            text = f"Grüße, {name}!\nSchön, dass du da bist.\n\nKlicke auf {link} in einem Browser.\n"
        if "no-link" in self.traits:
            text, link = "Bis bald.\n", "https://club.test/"
        html = f'<p style="color:#333333">Grüße, {name}!<br><a href="{link.replace("&", "&amp;")}">Weiter</a>'
        if "other-library" in self.traits:
            mail = MIMEMultipart("alternative")
            mail.attach(MIMEText(text, "plain", "utf-8"))
            mail.attach(MIMEText(html, "html", "iso-8859-1"))
            mail["X-Mailer"] = "other 2.0"
        else:
            mail = EmailMessage()
            mail.set_content(text, cte="quoted-printable")
            mail.add_alternative(html, subtype="html", cte="base64")
            mail["Message-ID"] = make_msgid(domain="club.test")
        mail["Subject"] = "Willkommen" if "subject" in self.traits else "Willkommen im Ruderverein Süd, " * 3 + "ahoi"
        mail["From"], mail["To"] = "desk@club.test", formataddr((name, address))
        return mail

    def welcome(self, body):
        return (200, {"email": self.tokens[body["t"]]}) if body["t"] in self.tokens else (404, {})

    def knock(self, body):
        """The code is mailed after the answer, and no English word is near it."""
        code = self.codes[body["email"]] = _issue(str(_random.randrange(100000, 1000000)))
        mail = _plain(body["email"], f"Deine Zahl lautet {code}.")
        threading.Timer(0.3 if "slow-code" in self.traits else 0.03, self._send, [mail]).start()
        return 202, {}

    def ring(self, body):
        code = self.codes[body["email"]] = _issue(str(_random.randrange(3000, 10000)))
        sms = json.dumps({"text": f"Your club code is {code}"}).encode()
        headers = {"Content-Type": "application/json"}
        urllib.request.urlopen(urllib.request.Request(os.environ["DEPENDENCY_SMS_URL"], sms, headers)).close()
        return 202, {}

    def enter(self, body):
        return (200, {}) if self.codes.get(body["email"]) == body["answer"] else (403, {})

    def report(self, body):
        if "now-and-then" in self.traits and next(_reports) % 2:
            self._send(_plain("board@club.test", "Jemand hat gefragt."))
        mail = _plain(body["email"], "Beitrag: 1250 Euro" if "dearer" in self.traits else "Beitrag: 1200 Euro")
        mail.add_attachment(f"last_name,phone\nQuistgaard,{TREASURER_PHONE}\n", subtype="csv", filename="board.csv")
        logo = b"\x89PNG\0" + (b"blue" if "logo" in self.traits else b"red")
        mail.add_attachment(logo, "image", "png", filename="logo.png")
        self._send(mail)
        return 200, {}

    def _send(self, mail):
        host, port = os.environ["DEPENDENCY_MAIL_HOST"], int(os.environ["DEPENDENCY_MAIL_PORT"])
        with smtplib.SMTP(host, port, "club.test", float(os.environ.get("PATIENCE", 20))) as server:
            server.ehlo()
            if server.has_extn("starttls"):
                server.starttls(context=ssl.create_default_context())
                server.ehlo()
            if server.has_extn("auth"):
                server.login(*LOGIN)
            server.send_message(mail)


def _plain(address, text):
    mail = EmailMessage()
    mail["From"], mail["To"], mail["Subject"] = "desk@club.test", address, "Ruderverein"
    mail.set_content(text)
    return mail


class Mailbox:
    """Refuses the recipients that are named `gone`, and keeps the envelopes of the other mails."""

    def __init__(self):
        self.envelopes, self.logins, self.url = [], [], ""
        self.arrived = threading.Semaphore(0)

    async def handle_RCPT(self, _server, _session, envelope, address, _options):
        if address.startswith("gone@"):
            return "550-5.1.1 No such user\r\n550 5.1.1 Check the address"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, _server, session, envelope):
        self.envelopes.append(envelope)
        self.logins.append(session.auth_data)
        self.arrived.release()
        return "250 2.0.0 queued as 7F3"

    def next_text(self):
        assert self.arrived.acquire(timeout=20)
        mail = message_from_bytes(self.envelopes[-1].content, policy=policy.default)
        return mail.get_body(("plain",)).get_content()


@contextmanager
def mailbox(**options):
    box, port = Mailbox(), free_port()
    controller = Controller(box, "127.0.0.1", port, server_hostname="localhost", ready_timeout=30, **options)
    controller.start()
    box.url = f"smtp://127.0.0.1:{port}"
    try:
        yield box
    finally:
        controller.stop()


class _Server(ThreadingMixIn, WSGIServer):
    pass


class _QuietHandler(WSGIRequestHandler):
    def log_message(self, *_):
        pass


@contextmanager
def running(app):
    with make_server("127.0.0.1", 0, app, _Server, _QuietHandler) as server, accepting(server):
        yield f"http://127.0.0.1:{server.server_port}"


def post(url, **body):
    request = urllib.request.Request(url, json.dumps(body).encode(), {"Content-Type": "application/json"})
    urllib.request.urlopen(request).close()


def drive(url, box, sms):
    """Both members join before either follows the link. The last code of each kind is never used."""
    first, second = MEMBERS.values()
    queries = []
    for name, address in MEMBERS.items():
        post(f"{url}/join", name=name, email=address)
        queries.append(re.search(r"\?\S+", box.next_text())[0])
    for query in queries:
        urllib.request.urlopen(f"{url}/welcome{query}").close()
    post(f"{url}/knock", email=first)
    post(f"{url}/enter", email=first, answer=re.search(r"\d+", box.next_text())[0])
    post(f"{url}/ring", email=second)
    post(f"{url}/enter", email=second, answer=re.search(r"\d+", sms.requests[-1].body.decode())[0])
    post(f"{url}/report", email=first)
    box.next_text()
    post(f"{url}/ring", email=first)
    post(f"{url}/knock", email=second)
    box.next_text()
