"""Give the English name of a field that is named in another common language, or by a standard's abbreviation."""

import re
from functools import lru_cache

from tapedeck.redact.text.person_names import without_accents

PASSWORD_OR_CODE = "password or code"
"""Stands for a word that means a password, but also other things."""
_AFTER_PASSWORD = r" ?(?:\d|neu|alt|wiederhol\w*|bestae?tig\w*|nue?va|nova|actuel|ac?tual|confirm\w*|de acceso|hash)?"
_OF = "(?: ?d[eou]l?)? ?"  # `de`, `del`, `do` or `du`, as in `nombre del cliente`
_ENDINGS = {
    "password": (
        r"(?:passwort|kennwort|wachtwoord|losenord|passord|adgangskode|salasana|mot ?de ?passe|contrasen[hiy]?a|jelszo"
        r"|lozinka|palavra ?passe|kata ?sandi|mat ?khau|пароль|密码|密碼|口令|パスワード|비밀번호|סיסמה|पासवर्ड"
        rf"|كلمة ?المرور|\b(?:senha|haslo|heslo|parol|sifre|mdp)){_AFTER_PASSWORD}"
    ),
    PASSWORD_OR_CODE: rf"\b(?:clave|parola){_AFTER_PASSWORD}",
    "first name": r"\b(?:vorname|prenom|voornaam|fornamn|fornavn|etunimi|imie|primer ?nombre|primeiro ?nome)",
    "last name": (
        r"\b(?:nachname|familienname|nom ?de ?famille|apel?lidos?(?: [pm]aterno)?|sobrenome|cognome|achternaam"
        r"|efternamn|e[ft]ternavn|sukunimi|nazwisko|prijmeni|фамилия)|^soyadi?|^姓"
    ),
    "full name": r"\b(?:nombre ?completo|nome ?completo|nom ?complet|adi? ?soyadi?|фио)|氏名|姓名|フリガナ|성명",
    "customer name": rf"\b(?:kunden ?name|klant ?naam|nom(?:bre|e)?{_OF}cliente?|cust ?name)",
    "recipient": r"\b(?:empfae?nger|destinataire|destinatario|ontvanger|ansprechpartner)",
    "holder": r"\b(?:(?:konto|karten) ?inhaber|titulai?re?|(?:rekening|kaart) ?houder|intestatario)",
    "creditor": "^cdtr",
    "debtor": "^dbtr",
    "name": "^(?:nom|nombre|nome|naam|namn|navn|ad|nm|cn)",
    "email": r"\b(?:correo(?: electronico)?|courriel|e ?posta|e ?post|e ?mail ?adress?e?)",
    "postcode": (
        r"\b(?:plz|postleitzahl|cep|code ?postal|codi(?:go|ce) ?postale?|post ?nummer|posta ?kodu|kod ?pocztowy"
        r"|eircode|pst cd)|郵便番号|邮编|邮政编码|우편번호"
    ),
    "ip": r"\bip ?adress?e?",
}
"""For each English name, a pattern for the end of the labels that mean it. They are lower-case and have no accents."""
_PATTERNS = {english: re.compile(f"(?:{ending})$") for english, ending in _ENDINGS.items()}
_WORD_BREAK = re.compile(r"(?<=[a-z])(?=[A-Z])|[\s_.\[\]-]+")


@lru_cache(maxsize=16384)
def in_english(label: str) -> str:
    """The English name for what a label says, or the label itself if none is known."""
    spaced = _WORD_BREAK.sub(" ", without_accents(label)).lower().strip()
    for english, pattern in _PATTERNS.items():
        if pattern.search(spaced):
            return english
    return label
