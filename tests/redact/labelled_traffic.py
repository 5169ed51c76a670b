"""Traffic whose secrets show by their whole address, a label beside them or their role, and look-alikes that are none.

The rows are marked as in `sample_traffic`.
"""

import json

from tests.redact.sample_traffic import CSV, FORM, HTML, JSON, TEXT, XML, T, get, get_response, post

JS, UUID = "application/javascript", "550e8400-e29b-41d4-a716-446655440000"


def answer(document, target="/a", status=200):
    return get_response(JSON, json.dumps(document, ensure_ascii=False), target, status)


def written(target, document):
    return "POST " + target, {"Content-Type": JSON}, json.dumps(document, ensure_ascii=False), 201


def upload(text):
    head = 'Content-Disposition: form-data; name="f"; filename="u.csv"\r\nContent-Type: text/csv'
    return post("multipart/form-data; boundary=B", f"--B\r\n{head}\r\n\r\n{text}\r\n--B--\r\n")


SECRET = {
    "described value under a role": written("/a", {"user": {"field": "password", "new": "«hunter22xy»"}}),
    "described value beside a role": written("/a", {"path": "owner", "field": "password", "new": "«hunter22xy»"}),
    "stored secret beside a role": (
        "PUT /secrets/db",
        {"Content-Type": JSON},
        '{"user":"bob","db":"«blue34heron»"}',
        0,
    ),
    "name in an error": answer({"errors": {"customer_name": "«Ann Guest»"}}, status=422),
    "list that its route names": answer(["«abcd-efgh»", "«ijkl-mnop»"], "/user/two-factor-recovery-codes"),
    "password after a capital with an accent": written("/a", {"yeniŞifre": "«kebap#aci»"}),
    "password in a numbered SOAP parameter": post(
        XML, "<Envelope><Body><a:login xmlns:a='a'><arg0>bob</arg0><arg1>«hunter22»</arg1></a:login></Body></Envelope>"
    ),
    "key in groups": answer({"secret": "«JBSWY3DPEHPK3PXQ»", "manual_entry": "«JBSW Y3DP EHPK 3PXQ»"}),
    "name parts": answer({"name": {"title": "Dr", "first": "«Kim»", "last": "«Okafor»"}}),
    "fhir": answer({"name": [{"use": "official", "family": "«Okafor»", "given": ["«Kim»"]}]}),
    "telecom": answer({"telecom": [{"system": "phone", "value": "«5550134999»", "use": "home"}]}),
    "phone list": answer({"phones": [{"type": "home", "number": "«5550134999»"}], "phone": {"work": "«5550134998»"}}),
    "phones in a form": post(FORM, "phones%5B0%5D%5Bnumber%5D=«5550134999»&name%5Bfirst%5D=«Kim»&qty=2"),
    "dotted operator": get("/a?lastName.equals=«Okafor»&lastName.specified=true&sort=lastName"),
    "bracket operator": get("/a?filter[last_name][eq]=«Okafor»&sort[last_name]=asc"),
    "django operator": get("/a?last_name__icontains=«okaf»&dob__gte=«1984-02-29»"),
    "ransack operator": get("/a?q[first_name_cont]=«Kim»"),
    "operator in the value": get("/a?last_name=eq.«Okafor»&first_name=ilike.*«kim»*"),
    "nested operator": post(JSON, '{"where":{"lastName":{"$in":["«Okafor»"]},"name":{"first":{"not":"«Kim»"}}}}'),
    "search query": post(JSON, '{"match":{"last_name":{"query":"«Okafor»"}},"term":{"surname.keyword":"«Lee»"}}'),
    "odata": get("/a?$filter=lastName%20eq%20'«Okafor»'%20and%20city%20eq%20'Leeds'"),
    "odata function": get("/a?$filter=startswith(lastName,'«Oka»')"),
    "scim": post(JSON, r'{"filter":"name.familyName co \"«Okafor»\" and active eq true"}'),
    "rsql": get("/a?q=lastName==«Okafor»;city==Leeds"),
    "lucene": post(JSON, '{"q":"last_name:«Okafor» AND city:Leeds"}'),
    "sql": post(JSON, """{"sql":"select 1 from u where surname LIKE '«Oka»%' or last_name IN ('«Lee»', '«Park»')"}"""),
    "piped filter": post(JSON, '{"filter":"lastName||$eq||«Okafor»"}'),
    "triple": post(JSON, '{"domain":[["last_name","=","«Okafor»"],["city","=","Leeds"]]}'),
    "filter object": post(JSON, '{"field":"last_name","operator":"in","values":["«Okafor»"]}'),
    "change log": answer([{"field": "surname", "old": "«Lee»", "new": "«Park»"}, {"field": "city", "old": "York"}]),
    "change in xml": get_response(XML, "<c><field>password</field><oldValue>«teapot»</oldValue></c>"),
    "pydantic": answer({"detail": [{"loc": ["body", "password"], "msg": "too short", "input": "«tea»"}]}, status=422),
    "spring error": answer({"errors": [{"field": "password", "rejectedValue": "«teapot»"}]}, status=400),
    "usual names": answer({"fname": "«Kim»", "customer_name": "«Kim» «Lee»", "patient": {"name": "«Max» «Park»"}}),
    "account": answer({"account_number": "«31926819»", "acctNo": "«31926818»", "account": {"number": "«31926817»"}}),
    "licence": answer({"drivers_license": "«D1234567»", "licenceNo": "«OKAFO753116K99»", "license": "Apache-2.0"}),
    "row caption": get_response(
        HTML, "<table><tr><td>Surname</td><td>«Lee»</td><tr><td>City</td><td>York</td></table>"
    ),
    "row heading": get_response(HTML, "<table><tr><th>Plan</th><td>Pro</td><tr><th>PIN</th><td>«4711»</td></table>"),
    "definition list": get_response(
        HTML, "<dl><dt>Password</dt><dd><b>«teapot»</b></dd><dt>Plan</dt><dd>Pro</dd></dl>"
    ),
    "bold caption": get_response(HTML, "<p><b>Last name:</b> «Okafor»<br><b>City:</b> Leeds</p>"),
    "two spans": get_response(HTML, "<div><span>Account number</span><span>«31926819»</span></div>"),
    "labelled input": get_response(HTML, '<label>Last name</label><input id="f1" value="«Okafor»"><p>Thanks</p>'),
    "caption in text": get_response(TEXT, "Full name: «Kim» «Okafor»\nDate of birth: «1984-02-29»\nCity: Leeds\n"),
    "plist": get_response(XML, "<d><key>password</key><string>«teapot»</string><key>os</key><string>mac</string></d>"),
    "csv upload": upload('user,password,note\r\nann,«teapot»,"a,\r\nb"\r\nbob,"«tea,pot»",x\r\n'),
    "csv in a string": post(JSON, r'{"csv":"id;surname\n1;«Okafor»\n2;«Lee»"}'),
    "csv under a title": get_response(CSV, "Users\n\nid;password;role\n1;«teapot»;admin\n"),
    "csv under a padded title": get_response(CSV, 'Users,,\nid,password,role\n1,"«tea,pot»",admin\n'),
    "second table": get_response(TEXT, "sku,price\ntea,1\n\nuser\tpassword\nann\t«teapot»\n"),
    "csv of settings": get_response(CSV, "setting,value\npassword,«teapot»\nhost,db\n"),
    "markdown table": get_response(TEXT, "# Users\n| id | password |\n|---|---|\n| 1 | «teapot» |\n"),
    "reset link": get(f"/accounts/reset/MQ/«{T}»/"),
    "confirmation link": get(f"/users/confirm/«{UUID}»"),
    "invitation": get(f"/invitations/«{T}»/accept"),
    "link in a mail": answer({"text": f"Open https://shop.test/verify-email/«{T}». Thanks"}),
    "letters only": answer({"session": "«qwpeoruthgjaieuamznxbcve»", "sid": "«sess-1001»"}),
    "literals in a script": get_response(JS, f'apiKey="«{T}»";\nvar c={{password:"«teapot»",u:"/a?token=«x{T}»"}};'),
    "stored under a role": answer({"data": {"customer": "«correct-horse-7»", "zip": "«x9-Kq2-pl0»"}}, "/secrets/db"),
    "session named after a user": get("/a", Cookie=f'username-8888="«2|1:0|{T}»"; guest=«x{T}»; ip=«y{T}»'),
    "name in a cookie": get("/servers", Cookie='display_name="«Kim» «Okafor»"'),
    "stored phrase": answer({"data": {"db": "«correct-horse»"}, "actor": "ldap-robert"}, "/secrets/db"),
    "json-rpc login": post(JSON, '{"method":"user.login","params":["kim","«teapot»"],"id":1}'),
    "login to a database": post(JSON, '{"params":{"method":"authenticate","args":["shop","kim","«teapot»",{}]}}'),
    "login with more after it": post(JSON, '{"method":"signIn","params":["«kim»@«corp».io","«Tea-pot-77»","web"]}'),
    "password in every call": post(JSON, '{"method":"execute_kw","args":["shop",2,"«teapot»","res.partner","read"]}'),
    "login by its route": post(JSON, '{"params":["kim","«teapot»"]}', "/rpc/loginUser"),
    "login as a bare list": post(JSON, '["kim","«teapot»"]', "/rpc/login"),
    "command as a bare list": post(JSON, ' ["AUTH", "kim", "«teapot»"]'),
    "strong password in any call": post(JSON, '{"method":"open","params":["kim","«Tea!pot77»"]}'),
    "unquoted in an error": answer({"error": "kim failed with password «Tea&pot77», twice"}),
    "changed password": post(JSON, '{"method":"changePassword","params":["kim","«teapot»","«kettle»"]}'),
    "xml-rpc login": post(
        XML,
        "<methodCall><methodName>login</methodName><params><param><value>kim</value></param>"
        "<param><value><string>«teapot»</string></value></param></params></methodCall>",
    ),
    "bound in a condition": post(JSON, '{"sql":"select 1 from u where id = $2 and pwd = $1","params":["«tea»","k"]}'),
    "bound in an insert": post(JSON, '{"sql":"insert into u (login, password) values (?, ?)","args":["k","«tea»"]}'),
    "list of arguments": post(JSON, '{"argv":["mysql","--user","app","--password","«teapot»"]}'),
    "german": post(FORM, "benutzer=kim&neuesPasswort=«teapot»&kennwort_wiederholen=«teapot»"),
    "romance": post(
        JSON, '{"mot_de_passe":"«teapot»","contraseña":"«tea»","senhaAtual":"«pot»","clave":"«tea-pot-7»"}'
    ),
    "other scripts": post(JSON, '{"Пароль":"«teapot»","新密码":"«kettle»","hasło":"«tea»","şifre":"«pot»"}'),
    "foreign caption": get_response(TEXT, "Benutzer: kim\nPasswort: «teapot»\nпароль: «kettle7»\n"),
    "quoted in an error": answer({"error": "the password '«teapot7»' was refused"}),
    "key on its route": written("/users/7/tokens", {"id": 3, "name": "ci", "sha1": f"«{T}»"}),
    "key of another resource": written("/streams", {"id": UUID, "stream_key": f"«{T}»"}),
    "key with a warning": written("/bots", {"value": f"«{T}»", "note": "It will not be shown again."}),
    "key in a warning": written("/bots", {"message": f"Copy it now: «{T}»"}),
}

PLAIN = {
    "caption in the language of its label": answer({"kennwort": "Kennwort eingeben"}),
    "key of a user": answer({"assignee": {"key": "9f86d081884c7d659a2feaa0c55ad015"}}),
    "minified": get_response(JS, 'var lastName=null;if(this.credentials=o.credentials||"omit",o.a)lastName=name;'),
    "statements": get_response(JS, "lastName=name;\npassword=e.value;\ntoken = other\nx={password:hash1,secret:t2}"),
    "joined strings": get_response(JS, 'u="password="+p+"&token="+t;y=s?"password":"text";a={token:"identifier"}'),
    "constants": get_response(JS, 'K={ACCESS_TOKEN:"access_token",lastName:"Last name",password:"Mot de passe"}'),
    "inline script": get_response(HTML, '<script>\npassword=input;\n</script><a onclick="lastName=name;">x</a>'),
    "code in json": answer({"source": "self.password = password", "js": "function f(){ lastName=Name; }"}),
    "calls": get_response(TEXT, "ok = hasattr(cfg.passwd, 'is_set')\nauth = base64.b64encode(pair)\n"),
    "beside a secret": answer({"credentials": {"password": None, "realm": "corp-realm", "method": "secret_basic"}}),
    "under a secret's path": answer({"rotation": "every-30-days", "zone": "eu-west-1a"}, "/secrets/db/policy"),
    "metadata": answer({"data": {"team": "payments-core"}}, "/v1/secret/metadata/db"),
    "described key": answer({"apiKey": {"in": "header"}, "password": {"regex": "^.{8,}$"}, "tokenIn": "USDC"}),
    "other parts": answer({"page": {"first": "Alpha", "number": "1234567"}, "family": {"name": "Green Tea"}}),
    "ordinary change": answer({"field": "status", "old": "open", "new": "closed", "type": "password"}),
    "action on an order": get(f"/orders/confirm/{UUID}"),
    "invitation by id": get(f"/invitations/{UUID}"),
    "help text": get_response(HTML, "<label>Password</label><input><p>Short</p><dt>Token</dt><dd>Lets you log in</dd>"),
    "menu": get_response(HTML, "<ul><li>Password</li><li>Billing</li></ul><div><h2>Password</h2><p>Strong</p></div>"),
    "columns described": get_response(CSV, "column,type\npassword,varchar\nemail,text\n"),
    "sentences": get_response(TEXT, "Hi\nFirst, enter your password\nThen, continue\n"),
    "conference": answer({"session": "morning-keynote", "auth": "clientSecretBasic", "product": {"name": "Green Tea"}}),
    "other procedure": post(JSON, '{"method":"orders.find","params":["open","Tea-pot-77"]}'),
    "forgotten password": post(JSON, '{"method":"forgotPassword","params":["kim"]}'),
    "bare list of words": post(JSON, '["green","teapot"]', "/tags"),
    "other bound values": post(JSON, '{"sql":"select password from u where id = ?","params":["teapot"]}'),
    "foreign look-alikes": post(JSON, '{"clave":"color","parola":"ciao","passwort_laenge":"acht","resenha":"boa"}'),
    "ids of a write": written("/orders", {"id": T, "ref": f"r{T}", "object_key": f"o{T}", "key": "PROJ-1234"}),
    "public half of a key": written("/keys", {"id": T, "fingerprint": f"f{T}", "public_key": f"p{T}"}),
}
