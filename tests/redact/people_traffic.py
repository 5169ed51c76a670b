"""Traffic with people's names, IP addresses and postcodes, and look-alikes that are none.

The rows are marked as in `sample_traffic`.
"""

from tests.redact.labelled_traffic import answer
from tests.redact.sample_traffic import CSV, FORM, HTML, JSON, TEXT, XML, get, get_response, post


def about(first, last, **more):
    """An answer that has a person's first and last name in their fields, and more that may mention them."""
    return answer({"first_name": f"«{first}»", "last_name": f"«{last}»", **more})


SECRET = {
    "name in any case": answer({"customer_name": "«kim okafor»", "account_holder": "«LEE, ANN»"}),
    "name with particles": answer({"recipient": "«Ana de la Cruz»", "cardholder": "«Ludwig van der Berg»"}),
    "name with marks": answer({"holder": "«Seán O'Brien-Núñez»", "payee": "«J. R. Okafor»", "buyer": "«山田太郎»"}),
    "one name": answer({"customerName": "«Okafor»"}),
    "display name": answer({"displayName": "«kim okafor»", "owner": {"name": "«Ann Lee»"}}, "/me"),
    "name on a parcel": post(JSON, '{"shipping_address":{"name":"«kim okafor»"},"ship_to":"«Ann Lee»"}'),
    "mailing label": post(JSON, '{"shipTo":"«Ingeborg Halvorsen», «14 Larkspur Road»","note":"for «Ingeborg»"}'),
    "mailing label in lines": answer({"recipient": "«Kim Okafor»\n«Lindenweg 4, 10115 Berlin»"}),
    "lower case beside an address": answer({"name": "«kim okafor»", "email": "«k»@«corp».io"}),
    "beside its address": answer({"to": {"name": "«Ann Lee»", "address": "«x»@«corp».io"}}),
    "beside another address": answer({"name": "«Kim Okafor»", "work_mail": "«okafor»@«corp».io"}),
    "in a table beside an address": get_response(CSV, "name,email\n«KIM OKAFOR»,«k»@«corp».io\n"),
    "mailbox": answer({"to": '«kim okafor» <«k»@«corp».io>, "«Lee, Ann»" <«a»@«corp».io>'}),
    "mailbox in a sentence": answer({"note": "Please ask «Ana de la Cruz» («ana»@«corp».io) first"}),
    "name after an address": answer({"note": "sent to «okafor»@«corp».io («Kim Okafor»)"}),
    "one name beside its address": answer({"name": "«Okafor»", "email": "«okafor»@«corp».io"}),
    "name of an address": answer({"who": "«Kim Okafor»", "reply": "«kim.okafor»@«corp».io", "text": "ask «Okafor»"}),
    "particles in lower case": answer({"note": "written by «jan van dijk» <«j»@«corp».io> today"}),
    "user name with a number": about("Marta", "Okafor", home="/home/«marta»84"),
    "but not the words of an address": answer({"to": "«build.farm»@«corp».io", "text": "the build farm is up"}),
    "name before its address": answer({"line": "«Kim Okafor», «kim.okafor»@«corp».io"}),
    "salutation": answer({"text": "Dear «Kim Okafor», it is on its way"}),
    "joined": about("Kim", "Okafor", label="«Kim Okafor» (2)", sorted="«OKAFOR, KIM»", file="cv_«kim-okafor».pdf"),
    "joined with initials": about("Kim", "Okafor", a="«K. Okafor» paid", b="«Kim O». wrote", c="«Kim» J. «Okafor»"),
    "joined with particles": about("Ana", "de la Cruz", text="for «ana de la cruz» now", login="«adelacruz»"),
    "joined everyday words": about("Rose", "Brown", text="Ask «Rose Brown»", hello="Hi «Rose», welcome"),
    "joined without spaces": about("太郎", "山田", text="こんにちは«山田太郎»様"),
    "joined in a page": get_response(
        HTML, "<dl><dt>First name</dt><dd>«Kim»</dd><dt>Surname</dt><dd>«Okafor»</dd></dl><a>«kim.okafor»</a>"
    ),
    "joined in xml": get_response(XML, "<u><givenName>«Kim»</givenName><surname>«Lee»</surname><t>«Kim Lee»</t></u>"),
    "alone in a sentence": about("Kim", "Okafor", a="«Kim»'s order", b="Assigned to «Okafor».", c="thanks «kim»"),
    "user names": about("Kim", "Okafor", a="«kim.okafor»", b="/home/«kokafor»", c="«KimOkafor»84", d="«okafor_k»"),
    "short user name": about("Jo", "Doe", login="«jdoe»", home="/home/«jdoe»"),
    "handle": about("Sam", "Park", text="cc @«spark» on this"),
    "user name without accents": about("Jörg", "Müller", a="«joerg.mueller»", b="«jmuller»"),
    "user name as a key": about("Kim", "Okafor", login="«kim.okafor»", roles={"«kim.okafor»": "editor"}),
    "forwarded for": get("/a", X_Forwarded_For="«198.51.100.23», «2001:db8::7a», 10.0.0.2", X_Real_IP="«8.8.4.4»"),
    "forwarded beside the host": get("/a", Host="shop.test", X_Forwarded_For="«198.51.100.23»"),
    "ip beside the host": answer({"host": "shop.test", "client_ip": "«198.51.100.23»"}),
    "forwarded": get("/a", Forwarded='for="[«2001:db8::7a»]:4711";by=203.0.113.1, for=«198.51.100.23»'),
    "headers of a cdn": get("/a", CF_Connecting_IP="«203.0.113.9»", CloudFront_Viewer_Address="«203.0.113.8»:443"),
    "ip fields": answer({"last_login_ip": "«203.0.113.7»", "remoteAddr": "«203.0.113.8»", "ips": ["«9.9.9.9»"]}),
    "copy of an ip": answer({"ip": "«203.0.113.7»", "origin": "«203.0.113.7»", "other": "203.0.113.77"}),
    "ip in a log": get_response(TEXT, '«203.0.113.7» - - [1/Mar] "GET /"\nlogin from «9.9.9.9» client_ip=«8.8.4.4»\n'),
    "postcodes": answer({"zip": "«94107-1234»", "postal_code": "«SW1A 1AA»", "billing": {"postcode": "«1012 AB»"}}),
    "postcode as a number": post(JSON, '{"address":{"plz":«53111»},"label":"Ships to «53111» Bonn","n":53111}'),
    "joined on a ticket": about("Renée", "Okafor", ticket="«OKAFOR/RENEE»"),
    "user name with the initials of particles": about("Pieter", "van den Brink", login="«pvdbrink»"),
    "in Turkish capitals": about("Gökçe", "Karaçalı", text="Sayın «GÖKÇE KARAÇALI»"),
    "as on a ticket": answer({"passengers": [{"name": "«OKAFOR/KIM MRS»"}], "holder": "«G. van 't Schip»"}),
    "parties of a payment": answer({"creditorName": "«Kim Okafor»", "debtor": {"name": "«Ann Lee»"}}),
    "parties of a parcel": post(FORM, "consignee=«Kim»+«Okafor»&SHIPTONAME=«Ann»+«Lee»&SHIPTOZIP=«60657»"),
    "names in other languages": answer(
        {"Vorname": "«Traudl»", "apellidos": "«Echeverría»", "kontoinhaber": "«Kim Okafor»", "氏名": "«山田 太郎»"}
    ),
    "name beside its other part": answer([{"nom": "«Dupont»", "prénom": "«Maëlys»"}, {"name": "«Kim»", "surname": ""}]),
    "name beside an address in another language": answer({"nome": "«Kim Okafor»", "correo": "«x»@«corp».io"}),
    "name with the prefix of its address": post(FORM, "your-name=«Kim»+«Okafor»&your-email=«x»%40«corp».io"),
    "name in a list of people": answer({"employees": {"edges": [{"node": {"name": "«Kim Okafor»"}}]}}),
    "name on a route for people": answer({"data": [{"name": "«Kim Okafor»"}]}, "/customers"),
    "column beside addresses": get_response(
        HTML, "<table><tr><th>Name</th><th>Email</th></tr><tr><td>«Kim Okafor»</td><td>none</td></tr></table>"
    ),
    "listed column beside addresses": answer({"columns": ["name", "email"], "rows": [["«Kim Okafor»", None]]}),
    "row with the address of its initials": answer([[1, "«Kim Okafor»", "«ko7»@«corp».io"]]),
    "link to an address": get_response(HTML, '<p><a href="mailto:«x»@«corp».io">«Kim Okafor»</a></p>'),
    "addresses of clients": answer(
        {"REMOTE_HOST": "«203.0.113.7»", "client": {"address": "«203.0.113.8»"}, "ipAdresse": "«203.0.113.9»"}
    ),
    "street of a client": answer({"client_address": "«14 Larkspur Road»", "client": {"address": "«Lindenweg 4»"}}),
    "postcodes in other languages": answer({"postaKodu": "«34710»", "郵便番号": "«150-0043»", "PstCd": "«60311»"}),
    "postcode in a field of a form": answer({"fields": [{"name": "zip", "value": "«11238»"}]}),
    "postcode in one piece": answer({"postcode": "«N16 7UJ»", "label": "to «N167UJ»"}),
    "who did it": answer({"created_by": "«Kim Okafor»", "manager": "«Ann Lee»", "requester_name": "«ravi menon»"}),
    "name beside a user name": answer([{"username": "k7", "name": "«Kim Okafor»"}]),
    "name under a type of people": answer({"included": [{"type": "people", "attributes": {"name": "«Kim Okafor»"}}]}),
    "linked name in a column": get_response(
        HTML, '<table><tr><th>Full name<th>Password<tr><td><a href="/7">«Kim Okafor»</a><td><a>Reset</a></table>'
    ),
    "name that heads its row": get_response(
        HTML, "<table><thead><tr><th>Id<th>Customer<tbody><tr><td>7<th><a>«Kim Okafor»</a></table>"
    ),
    "ip in an error page": get_response(
        TEXT, "Started GET \"/a\" for «203.0.113.7» at noon\nHTTP_X_FORWARDED_FOR = '«203.0.113.8»'\n"
    ),
    "but not everyday words": about(
        "Mark", "Price", a="Mark as read", b="Price: 4", sort="mark_price", c="the mark price"
    ),
    "but not words like a user name": about("Sam", "Park", engine="spark", text="a spark in the park"),
    "but not a town": about("Austin", "Okafor", city="Austin", text="Visit Austin Market"),
    "but not a possessive": about("Kim", "Sutton", text="«Kim»'s list"),
    "but not a first name as a login": about("Kim", "Okafor", login="kim"),
}

PLAIN = {
    "names of things": answer({"product": {"display_name": "Green Tea"}, "team": {"displayName": "Night Owls"}}),
    "name of a route's thing": answer({"data": [{"display_name": "Green Tea"}]}, "/products"),
    "name of an oauth client": answer({"client_name": "Green Tea", "redirect_uris": []}),
    "name of a component": get_response("text/javascript", 'a.displayName="Stream Data";'),
    "name beside a price": answer({"display_name": "Green Tea", "price": 4}),
    "roles and companies": answer({"recipient": "all staff", "customer": "Acme Inc", "user": {"name": "Test User"}}),
    "a thing with a number": answer({"display_name": "Green Tea, 20 bags"}, "/products"),
    "ids of people": answer({"customer": "cus_1", "holder": "kim", "user_name": "kim", "recipient": "owner"}),
    "name beside a street": answer({"name": "Green Tea", "address": "none", "mail_sent": True}),
    "salutation without a name": answer({"text": "Dear Valued Customer, hello"}),
    "a group with an address": answer({"name": "Customer Support", "phone": "none", "buyer": {"name": "Acme Tea Ltd"}}),
    "a thing with the prefix of an address": answer({"shop_name": "Green Tea", "shop_email": None}),
    "things of one person": answer({"employee": {"items": [{"name": "Green Tea"}]}}, "/customers"),
    "names of things in other languages": answer([{"nombre": "Aceite de Oliva"}, {"nom": "Tarte Tatin"}]),
    "a column of things": get_response(HTML, "<table><tr><th>Name</th></tr><tr><td>Green Tea</td></tr></table>"),
    "a sentence that links to an address": get_response(HTML, '<p><a href="mailto:">Report problem</a></p>'),
    "what is wrong with a name": answer({"errors": {"customer_name": "Required Field"}}, status=422),
    "roles that are no names": answer({"owner": "Platform Team", "user": "read only", "powered_by": "Apache Tomcat"}),
    "a desk with an address": answer({"name": "Returns Desk", "phone": "none"}),
    "choices": answer({"choices": [{"value": "LK", "display_name": "Sri Lanka"}]}),
    "the name of a route for people": answer({"name": "Customer List"}, "/customers"),
    "translated captions": answer({"first_name": "Vorname", "password": "Mot de passe"}),
    "private addresses": get("/a", X_Forwarded_For="127.0.0.1, 10.1.2.3, 192.168.0.7, ::1"),
    "addresses of things": answer({"server_ip": "203.0.113.7", "dns": {"ip": "8.8.8.8"}, "version": "1.2.3.4"}),
    "postcode of a shop": answer({"store": {"address": {"zip": "94107"}}, "zip": "report.zip", "gzip": "1234"}),
}
