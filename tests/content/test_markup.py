import pytest

from tapedeck.content.address import parse_address
from tapedeck.content.format_detection import read_body
from tapedeck.content.readable_text import as_markup
from tapedeck.content.value_tree import count_equal
from tapedeck.content.view import View
from tests import kit
from tests.content.sample_messages import body


@pytest.mark.parametrize(
    ("body", "format"),
    [
        (b'<?xml version="1.0"?><data><Id>1</Id></data>', "xml"),
        (b'<ListQueuesResponse xmlns="urn:q"><Url>a</Url></ListQueuesResponse>', "xml"),
        (b'<soap-env:Envelope xmlns:soap-env="urn:s"/>', "xml"),
        (b'<?xml version="1.0"?><html><body/></html>', "html"),
        (b"<DIV><p>a</p></DIV>", "html"),
        (b"<turbo-frame><p>a</p></turbo-frame>", "html"),
        (b"<Result>a<br></Result>", "html"),
    ],
)
def test_xml_that_is_labelled_as_html_is_read_as_xml(body, format):
    assert read_body(body, "text/html; charset=utf-8")[0].format.name == format


XML, HTML, XHTML = "application/xml", "text/html", "application/xhtml+xml"


def is_same(media_type, one, other):
    return count_equal(View(body(one, media_type)).tree, View(body(other, media_type)).tree) > 0


@pytest.mark.parametrize(
    ("media_type", "one", "other"),
    [
        (XML, "<n/>", "<n><![CDATA[]]></n>"),
        (XML, "<n>a &amp; b</n>", "<n>a<![CDATA[ & ]]>b</n>"),
        (XML, "<n>a b</n>", "<n>\n <![CDATA[a]]> <![CDATA[b]]>\n</n>"),
        (XML, "<n>a\nb<!--c\nd--></n>", "<n><![CDATA[a\r\nb]]><!--c\r\nd--></n>"),
        (XML, '<n v="a b"/>', "<n v='a\r\nb'></n>"),
        (HTML, "<i>&nbsp;</i>", "<i>\xa0</i>"),
        (HTML, '<a href="/a/">b</a>', "<a href=/a/>b</a>"),
        (HTML, "<p>a</p><h2>b</h2><p>c</p>", "<p>a<h2>b</h2><p>c</p>"),
        (HTML, "<ul><li><p>a</p></li><li>b</li></ul>", "<ul><li><p>a<li>b</ul>"),
        (HTML, "<table><thead><tr><th>a</th></tr></thead><tbody></tbody></table>", "<table><thead><tr><th>a<tbody>"),
        (HTML, "<html><head></head><body>a</body></html>", "<html><head><body>a"),
        (HTML, "<textarea>&lt;b&gt;\na</textarea>", "<textarea><b>\r\na</textarea>"),
        (HTML, "<br><svg><path></path></svg>", "<br/><svg><path/></svg>"),
        (XHTML, "<html><div></div>a</html>", "<html><div/><![CDATA[a]]></html>"),
    ],
)
def test_another_spelling_is_the_same_document(media_type, one, other):
    assert is_same(media_type, one, other)


@pytest.mark.parametrize(
    ("media_type", "one", "other"),
    [
        (HTML, "<iframe></iframe><b>a</b>", "<iframe /><b>a</b>"),
        (HTML, '<span id="a"></span>b', '<span id="a"/>b'),
        (HTML, "<b>a</b>", "<b><![CDATA[a]]></b>"),
        (HTML, "<b>a</b>", "<b>a\xa0</b>"),
        (XML, "<n>a\nb</n>", "<n>a&#13;\nb</n>"),
        (XML, '<n v="a&#10;b"/>', '<n v="a\nb"/>'),
    ],
)
def test_a_spelling_with_another_meaning_differs(media_type, one, other):
    assert not is_same(media_type, one, other)


@pytest.mark.parametrize("text", ["a<![CDATA[b]]>", "<![CDATA[a]]>b", "<![CDATA[a]]><![CDATA[b]]>", "a\r\nb"])
def test_text_in_several_pieces_is_replaced_as_one_value(text):
    path, new = parse_address("/n/text()"), "x]]>\n<y"
    assert View(View(body(f"<n>{text}</n>", XML)).splice({path: new})).get(path) == new


def test_a_block_inside_a_closed_paragraph_keeps_its_address():
    view = View(body("<p><form><input value=a></form></p>", HTML))
    assert view.get(parse_address("/p/form/input/@value")) == "a"


def test_an_element_with_a_namespace_is_written_with_its_children_in_order():
    (root,) = View(kit.response('<a xmlns="urn:x"><b>1</b><c/><b>2</b></a>')).tree["/"]["a"]
    assert as_markup("a", root) == "<a><b>1</b><c/><b>2</b></a>"
